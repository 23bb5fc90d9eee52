//! The Rust twin of `_sizes_client.py`: `bench_sizes CASE SIZE`.

mod _stopwatch;

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures_util::StreamExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use thinkfn::dynamic::runtime::block_on;
use thinkfn::{Call, Returnable, Streamed};

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only the number of items is checked")]
struct Item {
    name: String,
    quantity: i64,
}

/// A record of this many integers.
#[derive(Deserialize)]
struct Wide<const FIELDS: usize>(BTreeMap<String, i64>);

impl<const FIELDS: usize> JsonSchema for Wide<FIELDS> {
    fn schema_name() -> Cow<'static, str> {
        "Wide".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names = Vec::from_iter((0..FIELDS).map(|number| format!("field_{number}")));
        let properties = BTreeMap::from_iter(names.iter().map(|name| (name, json_schema!({"type": "integer"}))));
        json_schema!({"type": "object", "properties": properties, "required": names})
    }
}

fn ask<T: Returnable>(ticket: &str) -> Call<T> {
    thinkfn::call("Answer.").model("claude-sonnet-5-5").input("ticket", ticket)
}

async fn work(case: &str, size: usize, text: &str) -> thinkfn::Result<()> {
    match (case, size) {
        ("input", _) => assert_eq!(ask::<i64>(text).await?, 4),
        ("records", _) => assert_eq!(ask::<Vec<Item>>(text).await?.len(), size),
        ("stream", _) => {
            let last = ask::<Vec<Item>>(text).stream().fold(None, async |_, streamed| Some(streamed)).await;
            assert!(matches!(last, Some(Ok(Streamed::Checked(answer))) if answer.value.len() == size));
        }
        ("fields", 20) => assert_eq!(ask::<Wide<20>>(text).await?.0.len(), size),
        _ => assert_eq!(ask::<Wide<200>>(text).await?.0.len(), size),
    }
    Ok(())
}

fn main() -> _stopwatch::Outcome {
    let arguments: Vec<String> = std::env::args().collect();
    let (case, size) = (arguments[1].as_str(), arguments[2].parse()?);
    let line = "Order <1182> was charged twice, café.\n";
    let text: String = line.chars().cycle().take(if case == "input" { size } else { 100 }).collect();
    block_on(work(case, size, &text))?;
    _stopwatch::report(3, || block_on(work(case, size, &text)))
}
