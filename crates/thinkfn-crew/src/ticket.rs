//! What the crew is asked to do.

use std::path::Path;

use serde::{Deserialize, Serialize};
use thinkfn::{Error, ErrorKind, Result};

use crate::Crew;
use crate::files::{self, at};
use crate::forge::Forge;

const DEFAULT_BRIEFS: [&str; 2] = ["CREW.md", "THRAWN.md"];
const MAX_SLUG_BYTES: usize = 24;

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct Ticket {
    /// The issue's number, or the file's whole path.
    pub(crate) target: String,
    pub(crate) issue: Option<(Forge, u64)>,
    pub(crate) title: String,
    pub(crate) text: String,
}

impl Ticket {
    pub(crate) fn fetch(crew: &Crew, target: Option<&str>) -> Result<Self> {
        let root = &crew.repository.root;
        let Some(target) = target else {
            let none = || {
                Error::new(ErrorKind::Input, format!("there is no {} in {}", DEFAULT_BRIEFS[0], root.display()))
                    .with_hint("write the ticket there, or name an issue's number, a Markdown brief or a JSON plan; --help lists the commands")
            };
            return Self::read(
                &DEFAULT_BRIEFS.iter().map(|name| root.join(name)).find(|path| path.exists()).ok_or_else(none)?,
            );
        };
        let Ok(number) = target.strip_prefix('#').unwrap_or(target).parse() else { return Self::read(target.as_ref()) };
        let forge = Forge::of(crew)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                "`origin` isn't known to be on GitHub or GitLab, so there are no issues to read",
            )
            .with_hint("set `forge` in the crew's settings, or give a Markdown brief")
        })?;
        let (title, text) = forge.issue(root, number)?;
        Ok(Self { target: number.to_string(), issue: Some((forge, number)), title, text })
    }

    fn read(path: &Path) -> Result<Self> {
        let refused = |problem| {
            Error::new(ErrorKind::Input, format!("{} {problem}", path.display()))
                .with_hint("a ticket is an issue's number, a Markdown brief or a JSON plan; --help lists the commands")
        };
        let text = files::read_text(path)?.ok_or_else(|| refused("doesn't exist"))?;
        if text.trim().is_empty() {
            return Err(refused("is empty"));
        }
        let heading =
            text.lines().filter_map(|line| line.strip_prefix('#')).map(|line| line.trim_start_matches('#').trim());
        let title = heading.into_iter().find(|title| !title.is_empty()).map(str::to_owned);
        let title = title.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
        let target = path.canonicalize().map_err(at(path))?.to_string_lossy().into_owned();
        Ok(Self { target, issue: None, title, text })
    }

    /// Whether a person has planned it already.
    pub(crate) fn is_plan(&self) -> bool {
        self.target.to_ascii_lowercase().ends_with(".json")
    }

    /// What its run is called, if that name is free.
    pub(crate) fn run_name(&self) -> String {
        if let Some((forge, number)) = self.issue {
            return format!("{}-{number}", forge.prefix());
        }
        let title = self.title.to_ascii_lowercase();
        let words = title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut slug = words.collect::<Vec<_>>().join("-");
        slug.truncate(MAX_SLUG_BYTES);
        if slug.is_empty() { "brief".into() } else { slug.trim_end_matches('-').into() }
    }
}
