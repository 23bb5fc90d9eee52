//! What commands get of the user's home, and what they don't.

use std::path::{Path, PathBuf};

#[rustfmt::skip]
const CREDENTIAL_STORES: &[&str] = &[
    ".aws", ".azure", ".bash_history", ".cache/huggingface/token", ".cargo/credentials", ".cargo/credentials.toml",
    ".claude", ".claude.json", ".codex", ".config/chromium", ".config/gcloud", ".config/gh", ".config/git/credentials",
    ".config/glab-cli", ".config/google-chrome", ".config/op", ".config/rclone", ".config/thinkfn", ".docker",
    ".gem/credentials", ".git-credentials", ".gnupg", ".gradle/gradle.properties", ".kube", ".local/share/keyrings",
    ".m2/settings.xml", ".mozilla", ".netrc", ".npmrc", ".password-store", ".pgpass", ".pypirc", ".ssh", ".terraform.d",
    ".vault-token", ".zsh_history", "Library/Keychains",
];

/// Downloads only. A toolchain's programs, settings and credentials are in none of these.
#[rustfmt::skip]
const DOWNLOAD_CACHES: &[&str] = &[
    ".cache/go-build", ".cache/pip", ".cache/pnpm", ".cache/uv", ".cache/yarn", ".gradle/caches", ".m2/repository",
    ".npm/_cacache", ".npm/_logs", "go/pkg/mod", "Library/Caches/go-build", "Library/Caches/pip",
];
const IN_CARGO_HOME: [&str; 5] = ["git", "registry", ".global-cache", ".package-cache", ".package-cache-mutate"];

/// Those that exist, without links.
pub(crate) fn credential_stores(home: &Path) -> impl Iterator<Item = PathBuf> {
    existing(CREDENTIAL_STORES.iter().map(|store| home.join(store)))
}

pub(super) fn download_caches(home: &Path, cargo_home: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let cargo_home = cargo_home.map_or_else(|| home.join(".cargo"), Path::to_owned);
    existing(
        DOWNLOAD_CACHES.iter().map(|cache| home.join(cache)).chain(IN_CARGO_HOME.map(|name| cargo_home.join(name))),
    )
}

fn existing(paths: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    paths.filter(|path| path.exists()).filter_map(|path| path.canonicalize().ok())
}
