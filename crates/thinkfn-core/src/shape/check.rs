//! Fitting a parsed value to a shape, and saying everything that is wrong when it doesn't fit.

use std::borrow::Borrow;
use std::collections::HashSet;

use super::bounds::Length;
use super::problems::{Path, Problems};
use super::{Extra, Field, Framing, Kind, NodeId, ROOT, Record, Shape, Text, scalars, signals_failure};
use crate::json::{self, Key, MAX_DEPTH, Syntax, Value};
use crate::text::abridge;

/// Trying each arm of a recursive union can multiply the work, so it is capped in proportion to the value.
const STEPS_PER_VALUE: usize = 256;

/// Where a value came from.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Source {
    Json,
    /// Unquoted words, as a string. They may spell a label, a date or a yes, but are never taken as free text:
    /// they could as well be an apology.
    BareWords,
}

impl Shape {
    /// A value that is JSON already, in the shape's own form and with its marks.
    pub fn fit(&self, value: &Value) -> Result<Value, Problems> {
        self.check(value, Source::Json, Framing::default())
    }

    /// The same, for a value that came in some other way.
    pub(crate) fn check(&self, value: &Value, source: Source, framing: Framing) -> Result<Value, Problems> {
        let mut checker = self.checker(value, source, framing);
        let checked = checker.check(ROOT, value, &Path::Root);
        checker.finish(checked)
    }

    /// The same, for a value that isn't needed again. A list is let go item by item, so a long one is never held twice.
    pub(crate) fn check_owned(&self, value: Value, framing: Framing) -> Result<Value, Problems> {
        let mut checker = self.checker(&value, Source::Json, framing);
        let checked = match (self.kind(ROOT), value) {
            (Kind::List { item, length, unique }, Value::Array(items)) if self.node(ROOT).mark.is_none() => {
                checker.list(*item, *length, *unique, items.into_iter(), &Path::Root)
            }
            (_, value) => checker.check(ROOT, &value, &Path::Root),
        };
        checker.finish(checked)
    }

    fn checker(&self, value: &Value, source: Source, framing: Framing) -> Checker<'_> {
        Checker {
            shape: self,
            source,
            framing,
            problems: Problems::default(),
            liberties: Liberties::default(),
            trying: false,
            depth: 0,
            steps_left: STEPS_PER_VALUE * (size(value) + self.nodes.len()),
        }
    }
}

fn size(value: &Value) -> usize {
    let children = value.items().iter().chain(value.members().iter().map(|(_, member)| member));
    1 + value.as_str().map_or(0, str::len) + children.map(size).sum::<usize>()
}

/// The liberties taken with a value, gravest first. Of a union's arms, the one that takes the fewest really fits.
#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
struct Liberties {
    dropped: usize,
    converted: usize,
    defaulted: usize,
    widened: usize,
}

struct Checker<'a> {
    shape: &'a Shape,
    source: Source,
    framing: Framing,
    problems: Problems,
    liberties: Liberties,
    /// While an arm is being tried, the first problem ends the try and none is written down.
    trying: bool,
    depth: usize,
    steps_left: usize,
}

impl Checker<'_> {
    fn finish(self, checked: Option<Value>) -> Result<Value, Problems> {
        match checked {
            _ if self.steps_left == 0 => Err(Problems::one("the value can be read in too many ways")),
            checked => checked.ok_or(self.problems),
        }
    }

    fn check(&mut self, id: NodeId, value: &Value, path: &Path<'_>) -> Option<Value> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        // Each level of a value may pass through a union, and JSON inside strings adds levels of its own.
        if self.depth > 3 * MAX_DEPTH {
            return self.fail(path, || "it is nested too deeply".to_owned());
        }
        self.depth += 1;
        let checked = self.fit(id, value, path);
        self.depth -= 1;
        match self.shape.node(id).mark {
            Some(mark) => Some(Value::Marked(mark, Box::new(checked?))),
            None => checked,
        }
    }

    fn fit(&mut self, id: NodeId, value: &Value, path: &Path<'_>) -> Option<Value> {
        let is_bare = self.source == Source::BareWords;
        match (self.shape.kind(id), value) {
            (Kind::Union(arms), _) => self.union(id, arms, value, path),
            (Kind::Any | Kind::String(Text { format: None, .. }), _) if is_bare => self.mismatch(id, value, path),
            (Kind::Any, _) if !is_finite(value) => self.fail(path, || "a number is too large".to_owned()),
            (Kind::Any, _) => {
                self.liberties.widened += 2;
                Some(value.clone())
            }
            (Kind::List { item, length, unique }, Value::Array(items)) => {
                self.list(*item, *length, *unique, items.iter(), path)
            }
            (Kind::Tuple(positions), Value::Array(items)) if positions.len() == items.len() => {
                let check = |this: &mut Self, at| this.check(positions[at], &items[at], &Path::Index(path, at));
                self.each(0..items.len(), check).map(Value::Array)
            }
            (Kind::Map { key, value, length }, Value::Object(members)) => {
                let counted = self.length(*length, members.len(), "key", path);
                self.map(*key, *value, members, path).filter(|_| counted.is_some())
            }
            (Kind::Record(record), Value::Object(members)) => self.record(record, members, path),
            (Kind::List { .. } | Kind::Tuple(_) | Kind::Map { .. } | Kind::Record(_), Value::String(text)) => {
                let Some(decoded) = decode(text).filter(|_| !is_bare) else { return self.mismatch(id, value, path) };
                self.liberties.converted += 1;
                self.fit(id, &decoded, path)
            }
            (scalar, _) => {
                let Some((fitted, fit)) = scalars::fit(scalar, value) else { return self.mismatch(id, value, path) };
                self.liberties.converted += usize::from(fit.converted);
                self.liberties.widened += usize::from(fit.wide);
                Some(fitted)
            }
        }
    }

    fn list(
        &mut self,
        item: NodeId,
        length: Length,
        is_unique: bool,
        items: impl ExactSizeIterator<Item: Borrow<Value>>,
        path: &Path<'_>,
    ) -> Option<Value> {
        let counted = self.length(length, items.len(), "item", path);
        let checked =
            self.each(items.enumerate(), |this, (at, value)| this.check(item, value.borrow(), &Path::Index(path, at)))?;
        (if is_unique { self.distinct(&checked, path) } else { Some(()) }).and(counted).map(|()| Value::Array(checked))
    }

    /// Checks every item, so that all their problems are reported at once.
    fn each<I, T>(
        &mut self,
        items: impl Iterator<Item = I>,
        check: impl Fn(&mut Self, I) -> Option<T>,
    ) -> Option<Vec<T>> {
        let (mut checked, mut failed) = (Vec::with_capacity(items.size_hint().0), false);
        for item in items {
            match check(self, item) {
                Some(item) => checked.push(item),
                None if self.trying => return None,
                None => failed = true,
            }
        }
        (!failed).then_some(checked)
    }

    fn length(&mut self, length: Length, found: usize, unit: &str, path: &Path<'_>) -> Option<()> {
        if length.contains(|| found) {
            return Some(());
        }
        self.fail(path, || format!("expected {}, got {found}", length.phrase(unit).unwrap_or_default()))
    }

    fn distinct(&mut self, items: &[Value], path: &Path<'_>) -> Option<()> {
        let mut seen = HashSet::with_capacity(items.len());
        let Some(at) = items.iter().position(|item| !seen.insert(item.to_json())) else { return Some(()) };
        self.fail(&Path::Index(path, at), || {
            format!("{} is repeated, but the items must all differ", shown(&items[at]))
        })
    }

    fn map(&mut self, key: NodeId, value: NodeId, members: &[(Key, Value)], path: &Path<'_>) -> Option<Value> {
        self.liberties.widened += 1;
        let checked = self.each(members.iter(), |this, (name, member)| {
            let path = Path::Key(path, name);
            let name = this.quietly(|this| this.check(key, &name.as_str().into(), &path));
            let shape = this.shape;
            let name = name.or_else(|| this.fail(&path, || format!("a key must be {}", shape.phrase(key))));
            let member = this.check(value, member, &path);
            Some((name?.to_text().into(), member?))
        })?;
        match json::repeated_key(&checked) {
            Some(key) => self.fail(&Path::Key(path, key), || "this key is given twice".to_owned()),
            None => Some(Value::Object(checked)),
        }
    }

    fn record(&mut self, record: &Record, members: &[(Key, Value)], path: &Path<'_>) -> Option<Value> {
        // Nearly every record has just its fields, in order, which leaves nothing to match up.
        let as_declared = |(field, (key, value)): (&Field, &(Key, Value))| {
            field.name == *key && (field.required || *value != Value::Null)
        };
        if members.len() == record.fields.len() && record.fields.iter().zip(members).all(as_declared) {
            let check = |this: &mut Self, (field, (key, value)): (&Field, &(Key, Value))| {
                Some((key.clone(), this.check(field.node, value, &Path::Key(path, key))?))
            };
            return self.each(record.fields.iter().zip(members), check).map(Value::Object);
        }
        let mut given: Vec<Option<&Value>> = vec![None; record.fields.len()];
        let (mut unknown, mut sound) = (Vec::new(), Some(()));
        for (at, (key, value)) in members.iter().enumerate() {
            let position = match record.extra {
                _ if record.fields.get(at).is_some_and(|field| field.name == *key) => Some(at),
                Extra::Keep(_) => record.positions.get(key.as_str()).copied(),
                Extra::Ignore | Extra::Refuse => record.find_loosely(key),
            };
            let Some(position) = position else {
                unknown.push((key, value));
                continue;
            };
            let name = &record.fields[position].name;
            self.liberties.converted += usize::from(name != key);
            if given[position].replace(value).is_some() {
                sound = self.fail(&Path::Key(path, name), || "this field is given twice".to_owned());
            }
        }
        let is_complete = given.iter().all(Option::is_some);
        let extras = self.each(unknown.into_iter(), |this, (key, value)| {
            let path = Path::Key(path, key);
            match record.extra {
                Extra::Keep(extra) => Some(Some((key.clone(), this.check(extra, value, &path)?))),
                // Beside a missing field, an unknown key may be that field under another name.
                Extra::Ignore if is_complete && (*value == Value::Null || !signals_failure(key)) => {
                    this.liberties.dropped += 1;
                    Some(None)
                }
                Extra::Ignore | Extra::Refuse => this.fail(&path, || "there is no such field".to_owned()),
            }
        });
        if self.trying {
            sound.and(extras.as_ref())?;
        }
        let fields = self.each(record.fields.iter().zip(given), |this, (field, value)| {
            let path = Path::Key(path, &field.name);
            let null_is_absent = |this: &Self| this.framing.null_means_absent && !this.shape.admits_null(field.node);
            match value.filter(|value| field.required || **value != Value::Null || !null_is_absent(this)) {
                Some(value) => Some(Some((Key::from(&field.name), this.check(field.node, value, &path)?))),
                None if field.required => this.fail(&path, || "this field is missing".to_owned()),
                None => {
                    this.liberties.defaulted += 1;
                    Some(None)
                }
            }
        });
        sound?;
        Some(Value::Object(fields?.into_iter().chain(extras?).flatten().collect()))
    }

    fn union(&mut self, id: NodeId, arms: &[NodeId], value: &Value, path: &Path<'_>) -> Option<Value> {
        let shape = self.shape;
        let decoded = value.as_str().and_then(decode);
        let outline = decoded.as_ref().unwrap_or(value);
        let mut plausible = arms.iter().copied().filter(|arm| is_plausible(shape, *arm, arms, outline));
        let before = self.liberties;
        let (mut best, mut rival): (Option<(Liberties, NodeId, Value)>, _) = (None, None);
        for arm in plausible.clone() {
            self.liberties = before;
            let Some(checked) = self.quietly(|this| this.check(arm, value, path)) else { continue };
            match &best {
                Some((least, ..)) if *least < self.liberties => {}
                Some((least, chosen, earlier)) if *least == self.liberties => {
                    let both_records = shape.record(arm).and(shape.record(*chosen)).is_some();
                    rival = rival.or((both_records || earlier.to_json() != checked.to_json()).then_some(arm));
                }
                _ => (best, rival) = (Some((self.liberties, arm, checked)), None),
            }
        }
        match (best, rival) {
            (Some((liberties, _, checked)), None) => {
                self.liberties = liberties;
                Some(checked)
            }
            (Some((_, arm, _)), Some(rival)) => {
                self.fail(path, || format!("it could be either {} or {}", shape.phrase(arm), shape.phrase(rival)))
            }
            (None, _) if self.trying => None,
            (None, _) => {
                // When just one arm has the value's outline, its own problems say more than a list of the arms.
                let has_outline = |arm: &NodeId| match outline {
                    Value::Array(_) => matches!(shape.kind(*arm), Kind::List { .. } | Kind::Tuple(_)),
                    _ => matches!((outline, shape.kind(*arm)), (Value::Object(_), Kind::Record(_) | Kind::Map { .. })),
                };
                let alike: Vec<_> = arms.iter().copied().filter(has_outline).collect();
                let likeliest = match (plausible.find(has_outline), plausible.find(has_outline)) {
                    (Some(only), None) => Some(only),
                    _ => alike.first().copied().filter(|_| alike.len() == 1),
                };
                match likeliest {
                    Some(arm) => self.check(arm, value, path),
                    None => self.mismatch(id, value, path),
                }
            }
        }
    }

    fn quietly<T>(&mut self, attempt: impl FnOnce(&mut Self) -> T) -> T {
        let was_trying = std::mem::replace(&mut self.trying, true);
        let outcome = attempt(self);
        self.trying = was_trying;
        outcome
    }

    fn mismatch<T>(&mut self, id: NodeId, value: &Value, path: &Path<'_>) -> Option<T> {
        let shape = self.shape;
        let is_inexact = matches!((shape.kind(id), value), (Kind::Float { .. }, Value::Number(number)) if number.to_float_text().is_none());
        let why = if is_inexact { ", which has too many digits to be held" } else { "" };
        self.fail(path, || format!("expected {}, got {}{why}", abridge(&shape.phrase(id), 600), shown(value)))
    }

    fn fail<T>(&mut self, path: &Path<'_>, problem: impl FnOnce() -> String) -> Option<T> {
        if !self.trying {
            self.problems.add(path, problem);
        }
        None
    }
}

/// Rules out a record arm without looking inside its fields: by a missing field, a wrong tag, or a key that it would
/// drop although another arm has a place for it.
fn is_plausible(shape: &Shape, arm: NodeId, arms: &[NodeId], value: &Value) -> bool {
    let Some(record) = shape.record(arm) else { return true };
    let mut required_given = 0;
    for (key, member) in value.members() {
        match record.find_loosely(key).map(|at| &record.fields[at]) {
            Some(field) => {
                let kind = shape.kind(field.node);
                if field.required && matches!(kind, Kind::Labels(_)) && scalars::fit(kind, member).is_none() {
                    return false;
                }
                required_given += usize::from(field.required);
            }
            None if matches!(record.extra, Extra::Keep(_)) => {}
            None if arms
                .iter()
                .any(|other| shape.record(*other).is_some_and(|other| other.find_loosely(key).is_some())) =>
            {
                return false;
            }
            None => {}
        }
    }
    required_given >= record.fields.iter().filter(|field| field.required).count()
}

/// A list or an object that was sent inside a string.
fn decode(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['[', '{']).then(|| json::parse(text, Syntax::Lenient).ok())?
}

fn is_finite(value: &Value) -> bool {
    value.as_number().is_none_or(|number| number.is_plain_integer() || number.to_float().is_finite())
        && value.items().iter().chain(value.members().iter().map(|(_, member)| member)).all(is_finite)
}

fn shown(value: &Value) -> String {
    abridge(&value.to_json(), 80).into_owned()
}
