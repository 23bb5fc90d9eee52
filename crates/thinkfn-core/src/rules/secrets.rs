//! What is out of an agent's reach with no rule saying so. These go by name, since every file of a tree is tried.

use std::path::Path;

/// Version control, whose settings can run programs.
const REPOSITORIES: &[&str] = &[".git", ".hg", ".jj", ".svn"];
const STATE: &[&str] = &[".thinkfn", ".thunc_agents", ".thunc_cache"];

#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    ".aws", ".env", ".envrc", ".git-credentials", ".gnupg", ".htpasswd", ".netrc", ".npmrc", ".pgpass", ".pypirc",
    ".ssh", "credentials.json", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa", "secrets.toml",
];
const SECRET_ENDINGS: &[&str] =
    &[".env", ".jks", ".key", ".keystore", ".p12", ".pem", ".pfx", ".tfstate", ".tfstate.backup"];
/// Templates of `.env`, and certificates in PEM, hold no secret.
const PUBLIC_WORDS: &[&str] = &[
    "bundle",
    "ca",
    "cacert",
    "cert",
    "certificate",
    "certs",
    "chain",
    "dist",
    "example",
    "fullchain",
    "pub",
    "public",
    "sample",
    "template",
];

/// Why a name is out of reach.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reserved {
    /// It belongs to version control.
    Repository,
    /// It is our own state.
    State,
    /// It usually holds a secret.
    Secret,
}

impl Reserved {
    /// What a file or folder of this name is. Case is ignored, since some file systems ignore it.
    pub fn name(name: &[u8]) -> Option<Self> {
        let is_among = |names: &[&str]| names.iter().any(|own| name.eq_ignore_ascii_case(own.as_bytes()));
        let has_ending = |ending: &&str| {
            name.len().checked_sub(ending.len()).is_some_and(|at| name[at..].eq_ignore_ascii_case(ending.as_bytes()))
        };
        let is_public = || {
            let name = String::from_utf8_lossy(name).to_lowercase();
            let mut words = name.split(|character: char| !character.is_alphanumeric());
            (name.contains(".env") || name.ends_with(".pem"))
                && !name.contains("key")
                && words.any(|word| PUBLIC_WORDS.contains(&word))
        };
        let is_environment = name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b".env."));
        if is_among(REPOSITORIES) {
            Some(Self::Repository)
        } else if is_among(STATE) {
            Some(Self::State)
        } else {
            let is_suspect = is_environment || SECRET_ENDINGS.iter().any(has_ending);
            (is_among(SECRET_NAMES) || (is_suspect && !is_public())).then_some(Self::Secret)
        }
    }

    /// What the path is, or is inside. A secret counts least, since a rule can grant one.
    pub(super) fn path(path: &Path) -> Option<Self> {
        path.iter().filter_map(|name| Self::name(name.as_encoded_bytes())).min_by_key(|kind| *kind == Self::Secret)
    }
}
