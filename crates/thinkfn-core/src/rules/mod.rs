//! An agent's permissions: `[!|ask:]kind[:pattern]`, compiled once, and asked about every action.
//!
//! A deny always wins. Then comes a rule with a pattern before one without, and between equals `ask:` before allow.

mod commands;
mod patterns;
mod secrets;

use std::path::{Path, PathBuf};

use globset::GlobSet;

use self::patterns::Pattern;
pub use self::secrets::Reserved;
use crate::{Error, ErrorKind, Result};

/// What the rules say of an action.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Ruling {
    /// It may go ahead.
    Allowed,
    /// This rule puts it to a person.
    Ask(String),
    /// It may not, for this reason.
    Denied(String),
}

/// What a rule is about.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[expect(missing_docs, reason = "each is the word that starts a rule")]
pub enum Kind {
    Read,
    Write,
    Run,
    Shell,
    Net,
    Memory,
    Tool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Stance {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug)]
struct Rule {
    written: String,
    stance: Stance,
    kind: Kind,
    path: Option<Pattern>,
    /// A command's first words, or a tool's name.
    words: Vec<String>,
}

/// An agent's permissions.
#[derive(Debug)]
pub struct Rules {
    rules: Vec<Rule>,
    /// Each rule's own, by position.
    globs: Vec<GlobSet>,
    writable_folders: GlobSet,
    granted_secrets: GlobSet,
}

impl Rule {
    fn parse(written: &str) -> Result<Self, &'static str> {
        let (stance, rest) = match (written.strip_prefix('!'), written.strip_prefix("ask:")) {
            (Some(rest), _) => (Stance::Deny, rest),
            (_, Some(rest)) => (Stance::Ask, rest),
            _ => (Stance::Allow, written),
        };
        let (kind, pattern) = rest.split_once(':').map_or((rest, None), |(kind, rest)| (kind, Some(rest.trim())));
        let kind = match kind.trim() {
            "read" => Kind::Read,
            "write" => Kind::Write,
            "run" => Kind::Run,
            "shell" => Kind::Shell,
            "net" if stance == Stance::Ask => return Err("ask about the commands instead, with `ask:run`"),
            "net" => Kind::Net,
            "memory" => Kind::Memory,
            "tool" => Kind::Tool,
            _ => return Err("the kinds are read, write, run, shell, net, memory and tool"),
        };
        let (path, words) = match (kind, pattern) {
            (_, None) => (None, Vec::new()),
            (_, Some("")) => return Err("its pattern is empty"),
            (Kind::Shell | Kind::Net | Kind::Memory, Some(_)) => return Err("this kind takes no pattern"),
            (Kind::Read | Kind::Write, Some(path)) => (Some(Pattern::parse(path)?), Vec::new()),
            (Kind::Run | Kind::Tool, Some(words)) => (None, shlex::split(words).ok_or("a quote isn't closed")?),
        };
        Ok(Self { written: written.to_owned(), stance, kind, path, words })
    }

    fn is(&self, stance: Stance, kind: Kind) -> bool {
        (self.stance, self.kind) == (stance, kind)
    }

    fn has_pattern(&self) -> bool {
        self.path.is_some() || !self.words.is_empty()
    }

    fn globs(&self) -> Vec<String> {
        match (&self.path, self.stance) {
            (None, _) => Vec::new(),
            (Some(path), Stance::Allow) => vec![path.text().to_owned()],
            (Some(path), Stance::Ask | Stance::Deny) => path.reach().into(),
        }
    }
}

impl Rules {
    /// Compiles the rules. With none, an agent may read and remember, and nothing else.
    pub fn parse(written: &[impl AsRef<str>]) -> Result<Self> {
        let invalid = |problem: String| {
            Error::new(ErrorKind::Config, problem).with_hint("rules look like write:src/**, run:pytest and !read:*.csv")
        };
        let parse = |written: &str| {
            Rule::parse(written).map_err(|problem| invalid(format!("the permission {written:?} is invalid: {problem}")))
        };
        let rules = written.iter().map(|written| parse(written.as_ref().trim())).collect::<Result<Vec<_>>>()?;
        let narrows_commands = |rule: &&Rule| rule.kind == Kind::Run && rule.stance != Stance::Allow;
        if let Some(rule) = rules.iter().find(narrows_commands)
            && rules.iter().any(|rule| rule.is(Stance::Allow, Kind::Shell))
        {
            let problem = format!("a shell line could get around {:?}, so it can't go with `shell`", rule.written);
            return Err(Error::new(ErrorKind::Config, problem).with_hint("use `run` or `ask:shell` in its place"));
        }
        let compile = |globs: Vec<String>| patterns::compile(globs).map_err(|error| invalid(error.to_string()));
        let granting = rules.iter().filter(|rule| rule.stance != Stance::Deny);
        let folders = granting.clone().filter(|rule| rule.is(Stance::Allow, Kind::Write));
        let folders = folders.filter_map(|rule| rule.path.as_ref().map_or(Some(""), Pattern::folder));
        let names_a_secret = |rule: &&Rule| {
            let named = rule.path.as_ref().map(|path| path.text().trim_end_matches('*'));
            named.is_some_and(|named| Reserved::path(Path::new(named)) == Some(Reserved::Secret))
        };
        Ok(Self {
            globs: rules.iter().map(|rule| compile(rule.globs())).collect::<Result<_>>()?,
            writable_folders: compile(folders.map(str::to_owned).collect())?,
            granted_secrets: compile(granting.filter(names_a_secret).flat_map(Rule::globs).collect())?,
            rules,
        })
    }

    /// The rules as they were written.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| rule.written.as_str())
    }

    /// Whether some action of this kind could go ahead, so that its tool is worth offering.
    pub fn could(&self, kind: Kind) -> bool {
        let is_barred = |kind| self.rules.iter().any(|rule| rule.is(Stance::Deny, kind) && !rule.has_pattern());
        let is_granted = |kind| self.rules.iter().any(|rule| rule.kind == kind && rule.stance != Stance::Deny);
        !is_barred(kind)
            && match kind {
                Kind::Read | Kind::Memory | Kind::Tool => true,
                Kind::Write => is_granted(kind) && !is_barred(Kind::Read),
                Kind::Run => is_granted(kind) || self.could(Kind::Shell),
                Kind::Shell | Kind::Net => is_granted(kind),
            }
    }

    /// Reading a file. What may be written may be read.
    pub fn read(&self, path: &Path) -> Ruling {
        let is_open = !self.rules.iter().any(|rule| rule.is(Stance::Allow, Kind::Read));
        let ruling = self.out_of_reach(path).or_else(|| self.on_path(Kind::Read, path));
        let implied = || is_open.then_some(Ruling::Allowed).or_else(|| self.on_path(Kind::Write, path));
        ruling.or_else(implied).unwrap_or_else(|| no_rule(&format!("read:{}", path.display())))
    }

    /// Making or changing a file.
    pub fn write(&self, path: &Path) -> Ruling {
        let reading = self.on_path(Kind::Read, path).filter(|reading| *reading != Ruling::Allowed);
        match (self.out_of_reach(path), reading, self.on_path(Kind::Write, path)) {
            (Some(denied), ..) | (_, Some(denied @ Ruling::Denied(_)), _) => denied,
            // An edit shows what is in the file.
            (_, Some(ask), Some(Ruling::Allowed)) => ask,
            (_, _, writing) => writing.unwrap_or_else(|| no_rule(&format!("write:{}", path.display()))),
        }
    }

    /// Whether [`write`](Self::write) allows it outright. This is quick to say no, for going through a whole tree.
    pub fn may_write(&self, path: &Path) -> bool {
        self.on_path(Kind::Write, path) == Some(Ruling::Allowed) && self.write(path) == Ruling::Allowed
    }

    /// Why nothing at or below this path may be read, if that is so. A folder needs no rule to be looked into.
    pub fn hides(&self, path: &Path) -> Option<Ruling> {
        self.out_of_reach(path).or_else(|| self.withheld(Kind::Read, path))
    }

    /// Whether some rule keeps a path from being read, so that even dependencies' folders must be looked through.
    pub fn has_hiding_rules(&self) -> bool {
        self.rules.iter().any(|rule| rule.kind == Kind::Read && rule.stance != Stance::Allow)
    }

    /// The rules that keep something from being read by its name, which none of these paths has: likely misspellings.
    ///
    /// One with a wildcard, or for a file that is hidden anyway, is a precaution. No more paths are taken than needed.
    pub fn hiding_nothing_among(&self, mut paths: impl Iterator<Item = PathBuf>) -> Vec<&str> {
        let is_name = |name: &str| !name.contains(['*', '?']) && Reserved::path(Path::new(name)).is_none();
        let hides_by_name = |(rule, _): &(&Rule, &GlobSet)| {
            let named = rule.path.as_ref().map(|path| path.folder().unwrap_or(path.text()));
            rule.kind == Kind::Read && rule.stance != Stance::Allow && named.is_some_and(is_name)
        };
        let mut idle: Vec<_> = self.rules.iter().zip(&self.globs).filter(hides_by_name).collect();
        while !idle.is_empty()
            && let Some(path) = paths.next()
        {
            idle.retain(|(_, globs)| !globs.is_match(&path));
        }
        idle.into_iter().map(|(rule, _)| rule.written.as_str()).collect()
    }

    /// Whether a rule that denies or asks keeps commands from writing at or below this path.
    pub fn protects(&self, path: &Path) -> bool {
        self.withheld(Kind::Write, path).is_some()
    }

    /// Whether a rule allows writing everything in this folder.
    pub fn writes_all_of(&self, folder: &Path) -> bool {
        let has_bare_ask = self.rules.iter().any(|rule| rule.is(Stance::Ask, Kind::Write) && !rule.has_pattern());
        self.writable_folders.is_match(folder)
            && !self.protects(folder)
            && !(has_bare_ask && folder.as_os_str().is_empty())
    }

    /// The paths that `write` rules name outright, each with whether it is a folder.
    pub fn writable_by_name(&self) -> impl Iterator<Item = (&str, bool)> {
        let paths = self.rules.iter().filter(|rule| rule.is(Stance::Allow, Kind::Write)).flat_map(|rule| &rule.path);
        paths
            .map(|path| path.folder().map_or((path.text(), false), |folder| (folder, true)))
            .filter(|(path, _)| !path.is_empty() && !path.contains(['*', '?']))
    }

    /// Running a program with these arguments.
    pub fn run(&self, command: &[String]) -> Ruling {
        let ruling = self.weigh(Kind::Run, |_, rule| match rule.stance {
            Stance::Allow => commands::starts_with(command, &rule.words),
            Stance::Ask | Stance::Deny => commands::mentions(command, &rule.words),
        });
        let program = command.first().map_or("", String::as_str);
        ruling.or_else(|| self.weigh(Kind::Shell, |_, _| true)).unwrap_or_else(|| no_rule(&format!("run:{program}")))
    }

    /// Whether a `run:git` rule is among those that allow this command, which lets it write to the repository.
    pub fn allows_as_git(&self, command: &[String]) -> bool {
        let names_git = |rule: &&Rule| rule.kind == Kind::Run && rule.words.first().is_some_and(|word| word == "git");
        let mut rules = self.rules.iter().filter(names_git);
        rules.any(|rule| rule.stance != Stance::Deny && commands::starts_with(command, &rule.words))
    }

    /// Running a line in a shell.
    pub fn shell(&self) -> Ruling {
        self.weigh(Kind::Shell, |_, _| true).unwrap_or_else(|| no_rule("shell"))
    }

    /// Adding a note to the agent's memory.
    pub fn remember(&self) -> Ruling {
        self.weigh(Kind::Memory, |_, _| true).unwrap_or(Ruling::Allowed)
    }

    /// Calling one of the program's own tools, or an MCP server's.
    pub fn tool(&self, name: &str) -> Ruling {
        let is_named = |word: &String| word.strip_suffix('*').map_or(word == name, |start| name.starts_with(start));
        self.weigh(Kind::Tool, |_, rule| rule.words.iter().any(is_named)).unwrap_or(Ruling::Allowed)
    }

    fn out_of_reach(&self, path: &Path) -> Option<Ruling> {
        Some(Ruling::Denied(match Reserved::path(path)? {
            Reserved::Repository => "version control's own files are out of the tools' reach".to_owned(),
            Reserved::State => "thinkfn's own state is out of reach".to_owned(),
            Reserved::Secret if self.granted_secrets.is_match(path) => return None,
            Reserved::Secret => {
                format!("such files often hold secrets; the rule read:{} would allow it", path.display())
            }
        }))
    }

    fn on_path(&self, kind: Kind, path: &Path) -> Option<Ruling> {
        self.weigh(kind, |position, _| self.globs[position].is_match(path))
    }

    /// What a deny says of the path, or an `ask:` rule that names it.
    fn withheld(&self, kind: Kind, path: &Path) -> Option<Ruling> {
        let applies = |(position, rule): &(usize, &Rule)| {
            let is_blanket = rule.stance == Stance::Deny && !rule.has_pattern();
            rule.kind == kind && rule.stance != Stance::Allow && (is_blanket || self.globs[*position].is_match(path))
        };
        self.rules.iter().enumerate().filter(applies).map(|(_, rule)| rule).max_by_key(strength).map(ruling)
    }

    /// What the strongest rule that applies says. `matches` is asked only about rules that have a pattern.
    fn weigh(&self, kind: Kind, matches: impl Fn(usize, &Rule) -> bool) -> Option<Ruling> {
        let applies = |(at, rule): &(usize, &Rule)| rule.kind == kind && (!rule.has_pattern() || matches(*at, rule));
        self.rules.iter().enumerate().filter(applies).map(|(_, rule)| rule).max_by_key(strength).map(ruling)
    }
}

fn strength(rule: &&Rule) -> (bool, bool, bool) {
    (rule.stance == Stance::Deny, rule.has_pattern(), rule.stance == Stance::Ask)
}

fn ruling(rule: &Rule) -> Ruling {
    match rule.stance {
        Stance::Allow => Ruling::Allowed,
        Stance::Ask => Ruling::Ask(rule.written.clone()),
        Stance::Deny => Ruling::Denied(format!("the rule {} forbids it", rule.written)),
    }
}

fn no_rule(wanted: &str) -> Ruling {
    Ruling::Denied(format!("no rule allows it; the rule {wanted} would"))
}
