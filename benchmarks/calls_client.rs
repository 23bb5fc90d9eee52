//! The Rust twin of `_calls_client.py` and `_bulk_client.py`: `bench_calls each|map COUNT [WIDTH]`.

mod _stopwatch;

/// Score how soon this ticket needs an answer: 1 is next week, 5 is now.
#[thinkfn::function]
fn urgency(ticket: &str) -> thinkfn::Call<i64>;

fn main() -> _stopwatch::Outcome {
    let arguments: Vec<String> = std::env::args().collect();
    let (is_map, count) = (arguments[1] == "map", arguments[2].parse()?);
    let width = arguments.get(3).map(|width| width.parse()).transpose()?;
    let ticket = |number| format!("Order {number} was charged twice.");
    let mut tickets: Vec<_> = (0..count).map(ticket).collect();
    fastrand::shuffle(&mut tickets);
    if !is_map {
        assert_eq!(urgency(&ticket(0)).blocking()?, 4);
    }
    _stopwatch::report(1, || {
        let map = thinkfn::map(|ticket| urgency(ticket), &tickets);
        let answers = match (is_map, width) {
            (true, Some(width)) => map.workers(width).blocking()?,
            (true, None) => map.blocking()?,
            (false, _) => tickets.iter().map(|ticket| urgency(ticket).blocking()).collect::<Result<_, _>>()?,
        };
        assert_eq!(answers, vec![4; count]);
        Ok(())
    })
}
