//! The Rust twin of `_calls_client.py`: `bench_calls each|map COUNT WIDTH`.
#![expect(clippy::print_stdout, reason = "it reports to the benchmark")]

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Score how soon this ticket needs an answer: 1 is next week, 5 is now.
#[thinkfn::function(model = "claude-sonnet-5-5")]
fn urgency(ticket: &str) -> thinkfn::Call<i64>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let (is_map, count, width) = (arguments[1] == "map", arguments[2].parse()?, arguments[3].parse()?);
    let tickets: Vec<_> = (0..count).map(|number| format!("Order {number} was charged twice.")).collect();
    if !is_map {
        assert_eq!(urgency("The first call, which isn't timed here.").blocking()?, 4);
    }
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let (wall, cpu) = (Instant::now(), cpu_time()?);
    let answers = match is_map {
        true => thinkfn::map(|ticket| urgency(ticket), &tickets).workers(width).blocking()?,
        false => tickets.iter().map(|ticket| urgency(ticket).blocking()).collect::<Result<_, _>>()?,
    };
    println!(r#"{{"wall": {}, "cpu": {}}}"#, wall.elapsed().as_secs_f64(), (cpu_time()? - cpu).as_secs_f64());
    assert_eq!(answers, vec![4; count]);
    Ok(())
}
