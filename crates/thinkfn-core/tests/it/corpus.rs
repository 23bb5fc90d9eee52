use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::{Framing, Shape};

fn cases(lines: &str) -> impl Iterator<Item = (Value, Option<Value>)> {
    lines.lines().map(|line| {
        let case = json::parse(line, Syntax::Strict).unwrap();
        let shape = Shape::compile(case.get("schema").unwrap().clone()).unwrap();
        let read = shape.read(case.get("reply").unwrap().as_str().unwrap(), Framing::default()).ok();
        (case, read)
    })
}

/// A field that was left out takes its default, which in these files is always null.
fn same(read: &Value, labelled: &Value) -> bool {
    match (read, labelled) {
        (Value::Number(read), Value::Number(labelled)) if !labelled.is_plain_integer() => {
            read.to_float() == labelled.to_float()
        }
        (Value::Array(read), Value::Array(labelled)) => {
            read.len() == labelled.len() && read.iter().zip(labelled).all(|(read, labelled)| same(read, labelled))
        }
        (Value::Object(members), Value::Object(wanted)) => {
            members.iter().all(|(key, _)| labelled.get(key).is_some())
                && wanted.iter().all(|(key, value)| same(read.get(key).unwrap_or(&Value::Null), value))
        }
        _ => read == labelled,
    }
}

#[test]
fn labelled_replies_give_no_wrong_value_and_no_needless_retry() {
    let (mut faults, mut must_read) = (Vec::new(), 0);
    for (case, read) in cases(include_str!("../data/replies.jsonl")) {
        let may_retry = case.get("retry").or(case.get("or_retry")).is_some();
        must_read += usize::from(!may_retry);
        let fine = match &read {
            Some(read) => case.get("value").is_some_and(|labelled| same(read, labelled)),
            None => may_retry,
        };
        if !fine {
            faults.push(format!("{} gave {read:?}", case.get("id").unwrap()));
        }
    }
    assert_eq!(faults, Vec::<String>::new());
    assert_eq!(must_read, 75);
}

#[test]
fn real_replies_of_small_models_are_read_exactly_when_they_hold_one_value() {
    for (case, read) in cases(include_str!("../data/real-replies.jsonl")) {
        assert_eq!(Some(&Value::Bool(read.is_some())), case.get("thunc_accepts"), "{case}");
    }
}
