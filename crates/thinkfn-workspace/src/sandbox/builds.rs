//! The folders that build tools write to. A command may too, where git ignores them.

use std::path::{Path, PathBuf};

use thinkfn_core::rules::{Kind, Rules};

/// Each toolchain's folders, after the files or the words of a command that show it to be in use.
#[rustfmt::skip]
const PRODUCTS: &[(&[&str], &[&str])] = &[
    (&["Cargo.toml", "pom.xml"], &["target"]),
    (&["package.json"], &[".next", ".nuxt", ".svelte-kit", ".turbo", "build", "coverage", "dist", "out"]),
    (&["pyproject.toml", "setup.py"], &[".nox", ".tox", "build", "dist", "htmlcov"]),
    (&["pytest"], &[".hypothesis", ".pytest_cache"]),
    (&["mypy"], &[".mypy_cache"]),
    (&["ruff"], &[".ruff_cache"]),
    (&["CMakeLists.txt", "Makefile", "build.gradle", "build.gradle.kts"], &[".gradle", "build", "obj", "out"]),
    (&["Package.swift", "dune-project", "mix.exs"], &[".build", "_build"]),
];

/// Installed packages. Changing them could make any test pass, so only a command that may download them can.
const PACKAGES: [(&str, &str); 2] = [("package.json", "node_modules"), ("pyproject.toml", ".venv")];
/// Where JavaScript's tools keep their caches, among the packages.
const IN_NODE_MODULES: [&str; 3] = [".cache", ".vite", ".vite-temp"];

/// A name such as `out` counts only beside its toolchain's file, since it may as well hold someone's results.
pub(crate) fn is_build_folder(folder: &Path, rules: &Rules) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_beside = |sign: &&str| name.starts_with('.') || folder.with_file_name(sign).is_file();
    PRODUCTS.iter().any(|(signs, folders)| folders.contains(&name) && signs.iter().any(is_beside))
        || (rules.could(Kind::Net) && PACKAGES.iter().any(|(_, folder)| *folder == name))
}

/// The build folders that a command may want in this folder, whether or not they exist yet.
pub(super) fn wanted_in(folder: &Path, command: &[String], rules: &Rules) -> Vec<PathBuf> {
    let is_used = |sign: &&str| {
        (!sign.contains(|letter: char| letter == '.' || letter.is_uppercase())
            && command.iter().any(|word| word.contains(sign)))
            || folder.join(sign).is_file()
    };
    let products = PRODUCTS.iter().filter(|(signs, _)| signs.iter().any(is_used)).flat_map(|(_, folders)| *folders);
    let packages =
        PACKAGES.iter().filter(|(sign, _)| rules.could(Kind::Net) && is_used(sign)).map(|(_, folder)| folder);
    let node_modules =
        Some(folder.join("node_modules")).filter(|packages| packages.is_dir() && !rules.could(Kind::Net));
    let caches = node_modules.into_iter().flat_map(|packages| IN_NODE_MODULES.map(|cache| packages.join(cache)));
    products.chain(packages).map(|name| folder.join(name)).chain(caches).collect()
}
