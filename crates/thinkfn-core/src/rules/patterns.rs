//! The paths that rules name, relative to the working folder.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// A rule's pattern, tidied: `/` between its parts, and `**` in place of a final `/`.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    text: String,
    /// Whether it names a folder to start from, as a gitignore line does by having a `/` before its end.
    is_anchored: bool,
}

impl Pattern {
    pub(super) fn parse(written: &str) -> Result<Self, &'static str> {
        let written = written.replace('\\', "/");
        let parts: Vec<_> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let has_drive = written.get(1..3) == Some(":/");
        if written.starts_with('/') || written.starts_with("~/") || has_drive || parts.contains(&"..") {
            return Err("a path must be inside the working folder, and relative to it");
        }
        let below = (written.ends_with('/') || parts.is_empty()).then_some("**");
        let text = parts.into_iter().chain(below).collect::<Vec<_>>().join("/");
        Ok(Self { text, is_anchored: written.trim_end_matches('/').contains('/') })
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// The pattern of the folders that this takes in whole, as `src/**` does; empty for the working folder itself.
    pub(super) fn folder(&self) -> Option<&str> {
        let text = self.text.strip_suffix("/*").filter(|rest| rest.ends_with("**")).unwrap_or(&self.text);
        if text == "**" { Some("") } else { text.strip_suffix("/**") }
    }

    /// Globs for what it reaches in a gitignore file: any depth unless it is anchored, and all that is below a match.
    pub(super) fn reach(&self) -> [String; 2] {
        let named = self.folder().map_or(&*self.text, |folder| if folder.is_empty() { "**" } else { folder });
        let start = if self.is_anchored { "" } else { "**/" };
        [format!("{start}{named}"), format!("{start}{named}/**")]
    }
}

pub(super) fn compile(globs: impl IntoIterator<Item = String>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        // There, `PRIVATE` opens `private`.
        let ignores_case = cfg!(target_os = "macos");
        let glob = in_globset_syntax(&glob);
        set.add(GlobBuilder::new(&glob).literal_separator(true).case_insensitive(ignores_case).build()?);
    }
    set.build()
}

/// Brackets and braces are plain characters, as in `app/[id]/`, and `**` crosses folders even inside a name.
fn in_globset_syntax(glob: &str) -> String {
    let escape = |character: char| match character {
        '[' | ']' | '{' | '}' | ',' => format!("\\{character}"),
        plain => plain.to_string(),
    };
    let part = |part: &str| {
        let escaped: String = part.chars().map(escape).collect();
        if part == "**" { escaped } else { escaped.replace("**", "{*,*/**/*}") }
    };
    glob.split('/').map(part).collect::<Vec<_>>().join("/")
}
