//! How the Rust clients report to a benchmark.
#![expect(clippy::print_stdout, reason = "that is its job")]

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub(crate) type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Does the work so many times, and prints the mean seconds as JSON.
pub(crate) fn report(times: u32, mut work: impl FnMut() -> thinkfn::Result<()>) -> Outcome {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let (wall, cpu) = (Instant::now(), cpu_time()?);
    (0..times).try_for_each(|_| work())?;
    let [wall, cpu] = [wall.elapsed(), cpu_time()? - cpu].map(|time| (time / times).as_secs_f64());
    println!(r#"{{"wall": {wall}, "cpu": {cpu}}}"#);
    Ok(())
}
