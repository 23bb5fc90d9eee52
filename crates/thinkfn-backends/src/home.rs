use std::path::PathBuf;

/// A path as a user wrote it, with a leading `~/` standing for their home folder.
pub fn expand_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(std::env::home_dir()).map_or_else(|| path.into(), |(inside, home)| home.join(inside))
}
