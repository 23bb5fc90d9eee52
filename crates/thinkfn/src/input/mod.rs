//! Inputs: their limits, and their one canonical form.

mod serializer;

use serde::Serialize;
use thinkfn_backends::Question;
use thinkfn_core::json::{Value, repeated_key};

use crate::{Attachment, Error, ErrorKind, Result};

/// The most text that one call's inputs may hold: providers take no larger request.
pub const MAX_INPUT_BYTES: usize = 32 << 20;

pub(crate) fn add(mut question: Question, name: String, value: &(impl Serialize + ?Sized)) -> Result<Question> {
    let value = Attachment::collect(&mut question.attachments, || serializer::to_value(value))
        .map_err(|problem| Error::new(ErrorKind::Input, format!("the input `{name}` can't be sent: {problem}")))?;
    question.inputs.push((name, value));
    Ok(question)
}

/// Puts a set's items in an order that depends on nothing but the items.
pub fn canonical_order(items: &mut [Value]) {
    items.sort_by_cached_key(Value::to_json);
}

pub(crate) fn check(question: &Question) -> Result<()> {
    let attached: usize = question.attachments.iter().map(|attachment| attachment.base64().len()).sum();
    let problem = if question.instructions.trim().is_empty() {
        "the instructions are empty".to_owned()
    } else if let Some(name) = repeated_key(&question.inputs) {
        format!("two inputs are called `{name}`")
    } else if size_of_members(&question.inputs) + attached > MAX_INPUT_BYTES {
        format!("the inputs are larger than the limit of {} MiB; send them in parts", MAX_INPUT_BYTES >> 20)
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Input, problem))
}

fn size_of_members(members: &[(impl AsRef<str>, Value)]) -> usize {
    members.iter().map(|(key, value)| key.as_ref().len() + size(value)).sum()
}

fn size(value: &Value) -> usize {
    let own = value.as_str().or(value.as_number().map(|number| number.as_str())).map_or(1, str::len);
    own + value.items().iter().map(size).sum::<usize>() + size_of_members(value.members())
}
