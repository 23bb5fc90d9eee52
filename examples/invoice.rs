//! Read an invoice from a PDF or a photo, and make sure that it adds up: `cargo run --example invoice -- FILE`.
#![expect(clippy::print_stdout, reason = "it is a program")]

use schemars::JsonSchema;
use serde::Deserialize;
use thinkfn::Attachment;

#[derive(Deserialize, JsonSchema)]
struct Line {
    /// The line's total. Tax and postage are lines too.
    cents: i32,
}

#[derive(Deserialize, JsonSchema)]
struct Invoice {
    vendor: String,
    #[schemars(extend("format" = "date"))]
    due: Option<String>,
    lines: Vec<Line>,
    total_cents: i64,
}

/// The model is told the reason, and tries again.
fn adds_up(invoice: &Invoice) -> Result<(), String> {
    let added: i64 = invoice.lines.iter().map(|line| i64::from(line.cents)).sum();
    if added == invoice.total_cents {
        Ok(())
    } else {
        Err(format!("the lines add up to {added}, not {}", invoice.total_cents))
    }
}

/// Read this invoice.
#[thinkfn::function(ensure = adds_up)]
fn extract(scan: &Attachment) -> thinkfn::Result<Invoice>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Invoice { vendor, due, lines, total_cents } =
        extract(&Attachment::open(std::env::args().nth(1).ok_or("name a file")?)?)?;
    println!(
        "{vendor}: {:.2} in {} lines, due {}",
        total_cents as f64 / 100.0,
        lines.len(),
        due.as_deref().unwrap_or("now")
    );
    Ok(())
}
