//! A search's regular expression: ripgrep's linear engine, or a bounded one for look-around and back-references.

use grep_matcher::{Match, Matcher, NoCaptures};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

/// For each line.
const BACKTRACK_LIMIT: usize = 200_000;

#[derive(Clone)]
pub(super) enum Pattern {
    Linear(RegexMatcher),
    Backtracking(Backtracking),
}

#[derive(Clone)]
pub(super) struct Backtracking(fancy_regex::Regex);

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self, String> {
        let linear = RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(pattern);
        match linear {
            Ok(linear) => Ok(Self::Linear(linear)),
            Err(error) if matches!(error.kind(), grep_regex::ErrorKind::NotAllowed(_)) => {
                Err("a pattern is matched against one line at a time, so it can't hold \\n".to_owned())
            }
            Err(_) => fancy_regex::RegexBuilder::new(pattern)
                .backtrack_limit(BACKTRACK_LIMIT)
                .build()
                .map(|regex| Self::Backtracking(Backtracking(regex)))
                .map_err(|error| format!("the pattern is not a valid regular expression: {error}")),
        }
    }

    /// Where it first matches in a line.
    pub(super) fn start_in(&self, line: &[u8]) -> usize {
        let found = match self {
            Self::Linear(linear) => linear.find(line).ok(),
            Self::Backtracking(backtracking) => backtracking.find(line).ok(),
        };
        found.flatten().map_or(0, |found| found.start())
    }
}

impl Matcher for Backtracking {
    type Captures = NoCaptures;
    type Error = &'static str;

    fn find_at(&self, line: &[u8], at: usize) -> Result<Option<Match>, Self::Error> {
        let text = String::from_utf8_lossy(&line[at..]);
        let found = self.0.find(text.trim_end_matches(['\r', '\n'])).map_err(|_| "the pattern backtracks too much")?;
        let in_line = |offset: usize| (at + offset).min(line.len());
        Ok(found.map(|found| Match::new(in_line(found.start()), in_line(found.end()))))
    }

    fn new_captures(&self) -> Result<NoCaptures, Self::Error> {
        Ok(NoCaptures::new())
    }
}
