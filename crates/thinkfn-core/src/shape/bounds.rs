//! Limits on numbers and on lengths: their keywords, their words and their test.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, Zero};

use crate::json::{Number, Value};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Relation {
    AtLeast,
    MoreThan,
    AtMost,
    LessThan,
    MultipleOf,
}

impl Relation {
    pub(super) const ALL: [Self; 5] = [Self::AtLeast, Self::MoreThan, Self::AtMost, Self::LessThan, Self::MultipleOf];

    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::AtLeast => "minimum",
            Self::MoreThan => "exclusiveMinimum",
            Self::AtMost => "maximum",
            Self::LessThan => "exclusiveMaximum",
            Self::MultipleOf => "multipleOf",
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::AtLeast => "at least",
            Self::MoreThan => "more than",
            Self::AtMost => "at most",
            Self::LessThan => "less than",
            Self::MultipleOf => "a multiple of",
        }
    }

    fn holds(self, number: &BigDecimal, bound: &BigDecimal) -> bool {
        match self {
            Self::AtLeast => number >= bound,
            Self::MoreThan => number.cmp(bound) == Ordering::Greater,
            Self::AtMost => number <= bound,
            Self::LessThan => number.cmp(bound) == Ordering::Less,
            Self::MultipleOf => !bound.is_zero() && (number % bound).is_zero(),
        }
    }
}

/// Limits on a number, compared exactly.
#[derive(Debug, Default)]
pub(super) struct Range(Vec<(Relation, Number, BigDecimal)>);

impl Range {
    pub(super) fn add(&mut self, relation: Relation, bound: &Number) {
        let exact = bound.exact();
        let same_relation = self.0.iter().position(|limit| limit.0 == relation && relation != Relation::MultipleOf);
        match same_relation {
            Some(at) if relation.holds(&exact, &self.0[at].2) => self.0[at] = (relation, bound.clone(), exact),
            Some(_) => {}
            None => self.0.push((relation, bound.clone(), exact)),
        }
    }

    pub(super) fn contains(&self, number: &Number) -> bool {
        self.0.is_empty() || {
            let exact = number.exact();
            self.0.iter().all(|(relation, _, bound)| relation.holds(&exact, bound))
        }
    }

    /// Every integer in the range, if it is closed and spans no more than `most`.
    pub(super) fn integers(&self, most: usize) -> Option<Vec<Number>> {
        let bound = |relations: [Relation; 2]| {
            self.0.iter().filter(move |limit| relations.contains(&limit.0)).map(|limit| limit.1.to_float())
        };
        let low = bound([Relation::AtLeast, Relation::MoreThan]).reduce(f64::max)?;
        let high = bound([Relation::AtMost, Relation::LessThan]).reduce(f64::min)?;
        let candidates = (low.floor() as i64..=high.ceil() as i64).map(Number::from_integer);
        (high - low < most as f64).then(|| candidates.filter(|integer| self.contains(integer)).collect())
    }

    pub(super) fn phrases(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(relation, bound, _)| format!("{} {bound}", relation.words()))
    }

    pub(super) fn keywords(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let firsts = Relation::ALL.into_iter().filter_map(|relation| self.0.iter().find(|limit| limit.0 == relation));
        firsts.map(|(relation, bound, _)| (relation.keyword(), Value::Number(bound.clone())))
    }
}

/// Limits on the characters of a string, the items of a list or the keys of a map.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Length {
    pub(super) min: usize,
    pub(super) max: Option<usize>,
}

impl Length {
    /// Counts only when there is a limit, since counting characters reads the whole string.
    pub(super) fn contains(self, count: impl FnOnce() -> usize) -> bool {
        (self.min == 0 && self.max.is_none()) || (self.min..=self.max.unwrap_or(usize::MAX)).contains(&count())
    }

    pub(super) fn phrase(self, unit: &str) -> Option<String> {
        let plural = if self.max.unwrap_or(self.min) == 1 { "" } else { "s" };
        let amount = match (self.min, self.max) {
            (0, None) => return None,
            (0, Some(max)) => format!("at most {max}"),
            (min, None) => format!("at least {min}"),
            (min, Some(max)) if min == max => format!("exactly {max}"),
            (min, Some(max)) => format!("{min} to {max}"),
        };
        Some(format!("{amount} {unit}{plural}"))
    }

    pub(super) fn keywords(self, [min, max]: [&'static str; 2]) -> impl Iterator<Item = (&'static str, Value)> {
        (self.min > 0).then(|| (min, self.min.into())).into_iter().chain(self.max.map(|most| (max, most.into())))
    }
}

pub(super) const STRING_LENGTH: [&str; 2] = ["minLength", "maxLength"];
pub(super) const LIST_LENGTH: [&str; 2] = ["minItems", "maxItems"];
pub(super) const MAP_LENGTH: [&str; 2] = ["minProperties", "maxProperties"];
