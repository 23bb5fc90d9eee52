//! Unions whose arms no reply could choose between, refused before anything is asked.

use super::{Extra, Kind, NodeId, Record, Shape, unsupported};
use crate::Result;

impl Shape {
    pub(super) fn refuse_twin_arms(&self) -> Result<()> {
        let twins = |one: &Record, other: &Record| {
            one.fields.len() == other.fields.len()
                && one.fields.iter().all(|field| {
                    let twin = other.positions.get(&field.name).map(|at| other.fields[*at].node);
                    twin.is_some_and(|twin| self.is_flat(twin) && self.phrase(twin) == self.phrase(field.node))
                })
        };
        let Some((one, other)) = self.find_arms(twins) else { return Ok(()) };
        Err(unsupported(format!("{one} and {other} have the same fields, so no reply could say which one it means"))
            .with_hint("give each a field with a fixed value, such as `kind`"))
    }

    /// For readers that take the first arm that parses, as serde does: refuses a union in which an earlier arm would
    /// capture a later one's values and drop some of their fields.
    pub fn refuse_shadowed_arms(&self) -> Result<()> {
        let shadows = |earlier: &Record, later: &Record| {
            earlier.extra == Extra::Ignore
                && later.fields.iter().any(|field| !earlier.positions.contains_key(&field.name))
                && earlier.fields.iter().all(|field| match later.positions.get(&field.name) {
                    Some(at) => self.may_overlap(field.node, later.fields[*at].node),
                    None => !field.required,
                })
        };
        let Some((earlier, later)) = self.find_arms(shadows) else { return Ok(()) };
        Err(unsupported(format!("in an untagged enum, serde would read {later} as {earlier} and drop fields"))
            .with_hint("put the variant with more fields first, or tag the enum with #[serde(tag = \"kind\")]"))
    }

    /// The first two record arms of one union, in order, that are related in this way.
    fn find_arms(&self, related: impl Fn(&Record, &Record) -> bool) -> Option<(String, String)> {
        self.nodes.iter().find_map(|node| {
            let Kind::Union(arms) = &node.kind else { return None };
            let records: Vec<_> = arms.iter().filter_map(|arm| Some((*arm, self.record(*arm)?))).collect();
            let mut pairs = (0..records.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
            let (earlier, later) = pairs.find(|(earlier, later)| related(records[*earlier].1, records[*later].1))?;
            Some((self.phrase(records[earlier].0), self.phrase(records[later].0)))
        })
    }

    fn may_overlap(&self, one: NodeId, other: NodeId) -> bool {
        let overlap = |one: NodeId, other: NodeId| match (self.kind(one), self.kind(other)) {
            (Kind::Labels(ones), Kind::Labels(others)) => {
                ones.iter().any(|one| others.iter().any(|other| one.value == other.value))
            }
            (Kind::Any | Kind::Labels(_), _) | (_, Kind::Any | Kind::Labels(_)) => true,
            (Kind::Float { .. }, Kind::Integer(_)) => true,
            (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
        };
        self.arms(&one).iter().any(|one| self.arms(&other).iter().any(|other| overlap(*one, *other)))
    }
}
