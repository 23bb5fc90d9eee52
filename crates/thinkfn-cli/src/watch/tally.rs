//! What the events add up to. Totals are exact, and of single calls and steps only the newest are kept.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

use super::event::{Event, Kind, Text};
use super::stats::{ByName, Spend, keep_last};

pub(crate) const INTERRUPTED: &str = "it was interrupted";
pub(crate) const MAX_RUNS: usize = 300;
const MAX_IN_FLIGHT: usize = 10_000;
const MAX_CALLS: usize = 1000;
const MAX_STEPS: usize = 200;
const MAX_ATTEMPTS: usize = 10;
const MAX_MAPS: usize = 3;
const MAX_CREW_TASKS: usize = 1000;
const UNNAMED: &str = "(thinkfn.call)";

/// A process, and an id within it.
type Key = (u32, u64);

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) functions: ByName,
    pub(crate) tasks: ByName,
    pub(crate) tools: ByName,
    pub(crate) models: ByName,
    pub(crate) spend: Spend,
    pub(crate) in_flight: BTreeMap<Key, Call>,
    pub(crate) calls: VecDeque<Rc<Call>>,
    /// Those that failed or were asked again, which a flood of others mustn't push out.
    pub(crate) troubled: VecDeque<Rc<Call>>,
    pub(crate) rejections: VecDeque<(String, Attempt)>,
    pub(crate) runs: VecDeque<Run>,
    pub(crate) maps: VecDeque<(Key, Map)>,
    pub(crate) crew: VecDeque<CrewTask>,
    pub(crate) crew_phase: Option<(Text, Text)>,
    /// The function, and its seconds.
    pub(crate) slowest: Option<(String, f64)>,
    /// The times of the first event and of the latest.
    pub(crate) span: Option<(f64, f64)>,
    /// The seconds in which a call or a run was under way.
    pub(crate) busy: f64,
    runs_under_way: usize,
    serial: u64,
}

#[derive(Default)]
pub(crate) struct Call {
    /// Counts up from the first that we saw.
    pub(crate) serial: u64,
    pub(crate) name: String,
    pub(crate) model: String,
    pub(crate) inputs: BTreeMap<Text, Text>,
    pub(crate) began: f64,
    pub(crate) attempts: VecDeque<Attempt>,
    pub(crate) is_cached: bool,
    pub(crate) ending: Option<Ending>,
    in_model: f64,
}

#[derive(Clone)]
pub(crate) struct Attempt {
    pub(crate) number: u32,
    pub(crate) seconds: f64,
    pub(crate) reply: Text,
    /// Empty if it was accepted.
    pub(crate) problem: Text,
}

pub(crate) struct Ending {
    pub(crate) seconds: f64,
    pub(crate) spend: Spend,
    /// The value, or the error.
    pub(crate) outcome: Result<Text, Text>,
}

#[derive(Default)]
pub(crate) struct Run {
    key: Key,
    pub(crate) serial: u64,
    pub(crate) name: String,
    pub(crate) session: Option<PathBuf>,
    pub(crate) began: f64,
    pub(crate) replies: u32,
    pub(crate) steps: VecDeque<Step>,
    /// Counts the steps that are no longer kept too.
    pub(crate) steps_taken: u64,
    /// The tool that is at work, and its target.
    pub(crate) doing: Option<String>,
    pub(crate) spend: Spend,
    pub(crate) ending: Option<Ending>,
    in_model: f64,
    in_tools: f64,
}

pub(crate) struct Step {
    pub(crate) number: u32,
    pub(crate) action: String,
    pub(crate) result: Text,
    pub(crate) is_error: bool,
}

#[derive(Default)]
pub(crate) struct Map {
    pub(crate) total: Option<u64>,
    pub(crate) done: u64,
    pub(crate) failed: u64,
    pub(crate) began: f64,
    pub(crate) ended: Option<f64>,
}

pub(crate) struct CrewTask {
    pub(crate) run: Text,
    pub(crate) id: Text,
    pub(crate) title: Text,
    pub(crate) state: Text,
    pub(crate) problem: Text,
}

impl Tally {
    pub(crate) fn add(&mut self, event: Event) {
        let (first, latest) = self.span.unwrap_or((event.t, event.t));
        if !self.in_flight.is_empty() || self.runs_under_way > 0 {
            self.busy += (event.t - latest).max(0.0);
        }
        (self.span, self.serial) = (Some((first.min(event.t), latest.max(event.t))), self.serial + 1);
        match event.event {
            Kind::CallStart => self.start_call(event),
            Kind::CallAttempt => self.add_attempt(event),
            Kind::CallEnd => self.end_call(event),
            Kind::RunStart => self.start_run(event),
            Kind::RunReply | Kind::RunTool | Kind::RunStep | Kind::RunEnd => self.advance_run(event),
            Kind::MapStart | Kind::MapProgress | Kind::MapEnd => self.advance_map(&event),
            Kind::CrewPhase => self.crew_phase = Some((event.run, event.state)),
            Kind::CrewTask => {
                let task = CrewTask {
                    run: event.run,
                    id: event.task,
                    title: event.title,
                    state: event.state,
                    problem: event.problem,
                };
                match self.crew.iter_mut().find(|other| other.id == task.id && other.run == task.run) {
                    Some(known) => *known = task,
                    None => keep_last(&mut self.crew, task, MAX_CREW_TASKS),
                }
            }
            Kind::Unknown => {}
        }
    }

    /// Ends all that is under way in processes that have gone.
    pub(crate) fn interrupt(&mut self, has_gone: impl Fn(u32) -> bool, t: f64) {
        let calls = self.in_flight.keys().map(|key| (Kind::CallEnd, *key));
        let runs = self.runs.iter().filter(|run| run.ending.is_none()).map(|run| (Kind::RunEnd, run.key));
        for (event, (pid, id)) in Vec::from_iter(calls.chain(runs).filter(|(_, (pid, _))| has_gone(*pid))) {
            self.add(Event { event, pid, id, t, error: INTERRUPTED.into(), ..Event::default() });
        }
    }

    /// The name of the call or the run that an event belongs to.
    pub(crate) fn name_for(&self, event: &Event) -> String {
        let of_run = || self.runs.iter().rfind(|run| run.key == event.key()).map(|run| run.name.clone());
        self.in_flight
            .get(&event.key())
            .map(|call| call.name.clone())
            .or_else(of_run)
            .unwrap_or_else(|| function_of(event))
    }

    fn start_call(&mut self, event: Event) {
        if self.in_flight.len() >= MAX_IN_FLIGHT {
            self.in_flight.pop_first();
        }
        let (key, name, model) = (event.key(), function_of(&event), model_of(&event));
        self.in_flight.insert(
            key,
            Call { serial: self.serial, name, model, inputs: event.inputs, began: event.t, ..Call::default() },
        );
    }

    fn add_attempt(&mut self, event: Event) {
        let Some(call) = self.in_flight.get_mut(&event.key()) else { return };
        if !event.backend.is_empty() {
            call.model = model_of(&event);
        }
        let attempt = Attempt {
            number: event.n,
            seconds: event.seconds.unwrap_or(0.0),
            reply: event.reply,
            problem: event.problem,
        };
        call.in_model += attempt.seconds;
        self.models.of(&call.model).add(attempt.seconds);
        if !event.ok {
            keep_last(&mut self.rejections, (call.name.clone(), attempt.clone()), MAX_CALLS);
        }
        keep_last(&mut call.attempts, attempt, MAX_ATTEMPTS);
    }

    fn end_call(&mut self, event: Event) {
        let unseen = || Call { serial: self.serial, name: function_of(&event), began: event.t, ..Call::default() };
        let (mut call, is_cached, attempts) =
            (self.in_flight.remove(&event.key()).unwrap_or_else(unseen), event.cached, event.attempts);
        self.spend.add(event.tokens(), event.usd);
        let (ending, stats) = (Ending::of(event, call.began), self.functions.of(&call.name));
        stats.add(ending.seconds).spend.add(ending.spend.tokens, ending.usd());
        stats.in_model += call.in_model;
        stats.cached += u64::from(is_cached);
        stats.retries += u64::from(attempts.saturating_sub(1));
        stats.failed += u64::from(ending.outcome.is_err());
        if self.slowest.as_ref().is_none_or(|(_, seconds)| ending.seconds > *seconds) {
            self.slowest = Some((call.name.clone(), ending.seconds));
        }
        (call.is_cached, call.ending) = (is_cached, Some(ending));
        let call = Rc::new(call);
        if call.is_troubled() {
            keep_last(&mut self.troubled, call.clone(), MAX_CALLS);
        }
        keep_last(&mut self.calls, call, MAX_CALLS);
    }

    fn start_run(&mut self, event: Event) {
        let (key, name) = (event.key(), format!("{}.{}", event.agent.flat(), event.task.flat()));
        // A record goes on when its run is resumed.
        if let Some(run) = self.runs.iter_mut().rfind(|run| run.key == key && run.session == event.session) {
            if let Some(ending) = run.ending.take() {
                self.tasks.of(&run.name).take_back(ending.seconds, ending.spend, run.replies, ending.outcome.is_err());
                self.runs_under_way += 1;
            }
            return;
        }
        if self.runs.len() >= MAX_RUNS
            && let Some(oldest) = self.runs.iter().position(|run| run.ending.is_some())
        {
            self.runs.remove(oldest);
        } else if self.runs.len() >= MAX_IN_FLIGHT {
            self.runs_under_way -= usize::from(self.runs.pop_front().is_some());
        }
        self.runs_under_way += 1;
        self.runs.push_back(Run {
            key,
            serial: self.serial,
            name,
            session: event.session,
            began: event.t,
            ..Run::default()
        });
    }

    fn advance_run(&mut self, event: Event) {
        let Some(run) = self.runs.iter_mut().rfind(|run| run.key == event.key() && run.ending.is_none()) else {
            return;
        };
        let (seconds, action) = (event.seconds.unwrap_or(0.0), action_of(&event));
        run.replies = run.replies.max(event.n).max(event.steps);
        match event.event {
            Kind::RunReply => {
                run.in_model += seconds;
                run.spend.add(event.tokens(), event.usd);
                self.spend.add(event.tokens(), event.usd);
                self.models.of(&model_of(&event)).add(seconds);
            }
            Kind::RunTool => run.doing = Some(action),
            Kind::RunStep => {
                (run.doing, run.in_tools, run.steps_taken) = (None, run.in_tools + seconds, run.steps_taken + 1);
                if !event.tool.is_empty() && &*event.tool != "finish" {
                    self.tools.of(&event.tool).add(seconds);
                }
                let is_error = event.denied || event.result.starts_with("error: ");
                keep_last(&mut run.steps, Step { number: event.n, action, result: event.result, is_error }, MAX_STEPS);
            }
            _ => {
                // A record has no replies, and tells of all the spend so far at each of its ends.
                if run.spend.tokens == 0 || event.tokens() > run.spend.tokens {
                    let (tokens, usd) = (event.tokens() - run.spend.tokens, event.usd.map(|usd| usd - run.spend.usd));
                    run.spend.add(tokens, usd);
                    self.spend.add(tokens, usd);
                }
                let (ending, stats) =
                    (Ending { spend: run.spend, ..Ending::of(event, run.began) }, self.tasks.of(&run.name));
                stats.add(ending.seconds).spend.add(ending.spend.tokens, ending.usd());
                (stats.in_model, stats.in_tools) = (stats.in_model + run.in_model, stats.in_tools + run.in_tools);
                (stats.steps, stats.failed) =
                    (stats.steps + u64::from(run.replies), stats.failed + u64::from(ending.outcome.is_err()));
                (run.doing, run.ending, self.runs_under_way) = (None, Some(ending), self.runs_under_way - 1);
            }
        }
    }

    fn advance_map(&mut self, event: &Event) {
        if event.event == Kind::MapStart {
            // A map within each item of another mustn't push that one out.
            if self.maps.len() >= MAX_MAPS {
                self.maps.remove(self.maps.iter().position(|(_, map)| map.ended.is_some()).unwrap_or(MAX_MAPS - 1));
            }
            self.maps.push_back((event.key(), Map { total: event.total, began: event.t, ..Map::default() }));
        } else if let Some((_, map)) = self.maps.iter_mut().rfind(|(key, _)| *key == event.key()) {
            (map.done, map.failed, map.ended) =
                (event.done, event.failed, (event.event == Kind::MapEnd).then_some(event.t));
        }
    }
}

impl Call {
    pub(crate) fn is_troubled(&self) -> bool {
        self.attempts.iter().any(|attempt| !attempt.problem.is_empty()) || has_failed(self.ending.as_ref())
    }
}

impl Ending {
    fn of(event: Event, began: f64) -> Self {
        let (mut spend, seconds) = (Spend::default(), event.seconds.unwrap_or(event.t - began));
        spend.add(event.tokens(), event.usd);
        Self { seconds, spend, outcome: if event.ok { Ok(event.value) } else { Err(event.error) } }
    }

    fn usd(&self) -> Option<f64> {
        (!self.spend.is_partial).then_some(self.spend.usd)
    }
}

pub(crate) fn has_failed(ending: Option<&Ending>) -> bool {
    ending.is_some_and(|ending| ending.outcome.is_err())
}

pub(crate) fn action_of(event: &Event) -> String {
    let tool = if event.tool.is_empty() { "reply".into() } else { event.tool.flat() };
    format!("{tool} {}", event.target.flat()).trim_end().to_owned()
}

fn function_of(event: &Event) -> String {
    if event.function.is_empty() { UNNAMED.into() } else { event.function.flat() }
}

fn model_of(event: &Event) -> String {
    match format!("{}/{}", event.backend.flat(), event.model.flat()).trim_matches('/') {
        "" => "a model".into(),
        name => name.into(),
    }
}
