//! Events as lines of text, for where there is no terminal to draw on.

use super::event::{Event, Kind};
use super::tally::{Tally, action_of};
use super::units::time;

/// The line for an event that the tally is yet to be given; none for one that only begins something.
pub(crate) fn line(event: &Event, tally: &Tally) -> Option<String> {
    let (name, took) = (
        || tally.name_for(event),
        || event.seconds.map(|seconds| format!(" in {}", time(seconds))).unwrap_or_default(),
    );
    let said = match event.event {
        Kind::CallAttempt if !event.ok => format!("{} reply {} rejected: {}", name(), event.n, event.problem.flat()),
        Kind::CallEnd | Kind::RunEnd if !event.ok => format!("{} failed{}: {}", name(), took(), event.error.flat()),
        Kind::CallEnd if event.cached => format!("{} cached: {}", name(), event.value.flat()),
        Kind::CallEnd | Kind::RunEnd => format!("{} done{}: {}", name(), took(), event.value.flat()),
        Kind::RunStep => format!(
            "{} step {} {}: {}",
            name(),
            event.n,
            action_of(event),
            event.result.lines().next().unwrap_or_default()
        ),
        Kind::MapEnd => format!("map done: {} of which {} failed", event.done, event.failed),
        Kind::CrewTask => format!("crew {} {}: {}", event.run.flat(), event.task.flat(), event.state.flat()),
        Kind::CrewPhase => format!("crew {}: {}", event.run.flat(), event.state.flat()),
        _ => return None,
    };
    Some(format!("{:>9.3}  {said}", tally.span.map_or(0.0, |(first, _)| event.t - first)))
}
