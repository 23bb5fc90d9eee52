//! A shape as closed questions, for a model that gives probabilities in place of text.

use super::{Kind, NodeId, ROOT, Shape};
use crate::json::Value;

/// One question with a fixed set of answers.
#[derive(Debug)]
pub struct Choice {
    /// The field that it fills; none if it is the whole answer.
    pub field: Option<String>,
    /// Its description.
    pub note: Option<String>,
    /// What kind of answers it has.
    pub kind: ChoiceKind,
    /// The labels, or the levels from the lowest up, each with its description.
    pub options: Vec<(Value, Option<String>)>,
}

/// What kind of answers a [`Choice`] has.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ChoiceKind {
    /// True or false.
    YesOrNo,
    /// One of some strings.
    Label,
    /// One of some integers, which are in order.
    Level,
}

impl Shape {
    /// The shape as one choice, or as one for each field of a record; or else what keeps it from being that.
    pub fn choices(&self, max_options: usize) -> Result<Vec<Choice>, String> {
        let Some(record) = self.record(ROOT).filter(|record| !record.fields.is_empty()) else {
            return Ok(vec![self.choice(ROOT, max_options).map_err(|problem| format!("the answer {problem}"))?]);
        };
        let choice = |field: &super::Field| {
            let choice =
                self.choice(field.node, max_options).map_err(|problem| format!("`{}` {problem}", field.name))?;
            Ok(Choice { field: Some(field.name.clone()), note: field.note.clone().or(choice.note), ..choice })
        };
        record.fields.iter().map(choice).collect()
    }

    fn choice(&self, id: NodeId, max_options: usize) -> Result<Choice, String> {
        let is_level = |value: &Value| value.as_number().is_some_and(|number| number.is_plain_integer());
        let open_ended = || format!("is {}", crate::text::abridge(&self.phrase(id), 200));
        let (kind, options) = match self.kind(id) {
            Kind::Bool => (ChoiceKind::YesOrNo, Vec::new()),
            Kind::Integer(range) => {
                let levels = range.integers(max_options).ok_or_else(open_ended)?;
                (ChoiceKind::Level, levels.into_iter().map(|level| (Value::Number(level), None)).collect())
            }
            Kind::Labels(labels) if labels.len() > max_options => return Err(format!("has {} labels", labels.len())),
            Kind::Labels(labels) if labels.iter().all(|label| label.value.as_str().is_some()) => {
                (ChoiceKind::Label, labels.iter().map(|label| (label.value.clone(), label.note.clone())).collect())
            }
            Kind::Labels(labels) if labels.iter().all(|label| is_level(&label.value)) => {
                let mut levels: Vec<_> = labels
                    .iter()
                    .map(|label| (label.value.clone(), label.note.clone().or(label.name.clone())))
                    .collect();
                levels.sort_by_cached_key(|(level, _)| level.as_number().map(|level| level.exact()));
                (ChoiceKind::Level, levels)
            }
            _ => return Err(open_ended()),
        };
        Ok(Choice { field: None, note: self.node(id).note.clone(), kind, options })
    }
}
