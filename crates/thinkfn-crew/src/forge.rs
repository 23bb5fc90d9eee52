//! GitHub and GitLab, through their own programs.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use thinkfn::dynamic::text::abridge;
use thinkfn::{Error, ErrorKind, Result};

use crate::Crew;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Forge {
    GitHub,
    GitLab,
}

/// A pull or merge request that is to be opened.
pub(crate) struct Request<'a> {
    pub(crate) title: &'a str,
    pub(crate) body: &'a str,
    pub(crate) branch: &'a str,
    pub(crate) base: Option<&'a str>,
}

impl Forge {
    /// The one that the settings name, or else the one that `origin` is on.
    pub(crate) fn of(crew: &Crew) -> Result<Option<Self>> {
        let host = crew.repository.origin().and_then(host_of).unwrap_or_default();
        let is_on = |name, variable| {
            let is_named = std::env::var(variable).is_ok_and(|own| host_of(&format!("{own}:")).as_ref() == Some(&host));
            is_named || host.split(['.', '-']).any(|label| label == name)
        };
        let found = [(Self::GitHub, "github", "GH_HOST"), (Self::GitLab, "gitlab", "GITLAB_HOST")];
        Ok(crew
            .config()?
            .forge
            .or(found.into_iter().find(|(_, name, variable)| is_on(*name, *variable)).map(|found| found.0)))
    }

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::GitHub => "gh",
            Self::GitLab => "gl",
        }
    }

    /// An issue's title, and all its text.
    pub(crate) fn issue(self, root: &Path, number: u64) -> Result<(String, String)> {
        let (options, body) = match self {
            Self::GitHub => (["--json", "number,title,body,labels"], "body"),
            Self::GitLab => (["--output", "json"], "description"),
        };
        let printed = self.run(root, &[&["issue", "view", &number.to_string()], &options[..]].concat())?;
        let issue: Value = serde_json::from_str(&printed).unwrap_or_default();
        let title = issue["title"].as_str().ok_or_else(|| {
            Error::new(ErrorKind::Request, format!("issue {number} came with no title: {}", abridge(&printed, 200)))
        })?;
        let labels = issue["labels"].as_array().into_iter().flatten();
        let labels: Vec<_> = labels.filter_map(|label| label["name"].as_str().or(label.as_str())).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("Labels: {}\n\n", labels.join(", ")) };
        Ok((title.to_owned(), format!("# {title}\n\n{labels}{}", issue[body].as_str().unwrap_or_default())))
    }

    /// Opens the request, or finds that an earlier try did. Returns its address.
    pub(crate) fn open(self, root: &Path, request: &Request<'_>) -> Result<String> {
        let Request { title, body, branch, base } = request;
        let (mut create, base_option) = match self {
            Self::GitHub => {
                (vec!["pr".into(), "create".into(), format!("--body={body}"), format!("--head={branch}")], "base")
            }
            Self::GitLab => {
                // GitLab obeys a line such as `/merge`.
                let plain = |line: &str| {
                    if line.trim_start().starts_with('/') { line.replacen('/', "\\/", 1) } else { line.into() }
                };
                let body = body.split(['\n', '\r']).map(plain).collect::<Vec<String>>().join("\n");
                let options = [format!("--description={body}"), format!("--source-branch={branch}"), "--yes".into()];
                (["mr".into(), "create".into()].into_iter().chain(options).collect(), "target-branch")
            }
        };
        create.push(format!("--title={title}"));
        create.extend(base.map(|base| format!("--{base_option}={base}")));
        match self.run(root, &create.iter().map(String::as_str).collect::<Vec<_>>()) {
            // GitLab's program prints the title first, and that may hold an address too.
            Ok(printed) => {
                Ok(printed.split_whitespace().rfind(|word| word.starts_with("http")).unwrap_or_default().into())
            }
            Err(error) => self.find(root, branch).ok_or(error),
        }
    }

    fn find(self, root: &Path, branch: &str) -> Option<String> {
        let (list, field) = match self {
            Self::GitHub => (["pr", "list", "--head", branch, "--json", "url"], "url"),
            Self::GitLab => (["mr", "list", "--source-branch", branch, "--output", "json"], "web_url"),
        };
        Some(serde_json::from_str::<Value>(&self.run(root, &list).ok()?).ok()?[0][field].as_str()?.to_owned())
    }

    /// Tells an issue's readers of its pull request. GitLab does that itself.
    pub(crate) fn announce(self, root: &Path, issue: u64, url: &str) -> Result<()> {
        if self == Self::GitHub {
            self.run(
                root,
                &["issue", "comment", &issue.to_string(), &format!("--body=A fix is ready for review: {url}")],
            )?;
        }
        Ok(())
    }

    fn run(self, root: &Path, arguments: &[&str]) -> Result<String> {
        let program = if self == Self::GitHub { "gh" } else { "glab" };
        let output = Command::new(program).args(arguments).current_dir(root).output().map_err(|error| {
            Error::new(ErrorKind::Config, format!("couldn't start `{program}`: {error}"))
                .with_hint(format!("install it, and run `{program} auth login`"))
        })?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let problem = format!("`{program} {}` failed: {}", arguments[..2].join(" "), abridge(said.trim(), 1000));
            return Err(Error::new(ErrorKind::Request, problem));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// The host of an address or of `user@host:path`; none for a folder.
fn host_of(remote: &str) -> Option<String> {
    let authority = match remote.split_once("://") {
        Some((_, rest)) => rest.split('/').next()?,
        None => remote.split_once(':')?.0,
    };
    let host = authority.rsplit('@').next()?.split(':').next()?;
    (!host.is_empty() && !host.contains('/')).then(|| host.to_ascii_lowercase())
}
