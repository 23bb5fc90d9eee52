use clap::Args;
use thinkfn::Client;
use thinkfn::dynamic::text::abridge;
use thinkfn::dynamic::{BackendState, Diagnosis, diagnose};

use crate::failure::{Failure, Outcome};
use crate::options::ModelOptions;
use crate::{output, until_interrupted};

/// Show the settings in force and the state of each back end, without spending anything.
#[derive(Args)]
pub(crate) struct Arguments {
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

pub(crate) fn run(arguments: Arguments) -> Outcome {
    let diagnosis = until_interrupted(diagnose(&Client::current(), &arguments.model.settings()?))?;
    if arguments.json { output::json(&diagnosis) } else { output::data(&report(&diagnosis)) }?;
    if let Some(problem) = &diagnosis.problem {
        output::note(&format!("error: {problem}"));
    }
    let is_broken = diagnosis.backends.iter().any(|backend| backend.chosen && backend.ready == Some(false));
    if is_broken || diagnosis.problem.is_some() { Err(Failure::Reported) } else { Ok(()) }
}

fn report(diagnosis: &Diagnosis) -> String {
    let settings = diagnosis.settings.iter().map(|setting| {
        [format!("  {}", setting.name), abridge(&setting.value, 60).replace('\n', " "), format!("({})", setting.source)]
    });
    let (chosen, others): (Vec<_>, Vec<_>) = diagnosis.backends.iter().partition(|backend| backend.chosen);
    let sections = [("Settings", settings.collect()), ("In use", rows(&chosen)), ("Other back ends", rows(&others))];
    let sections = sections
        .iter()
        .filter(|(_, rows)| !rows.is_empty())
        .map(|(title, rows)| format!("\n\n{title}\n{}", output::table(rows)));
    format!("thinkfn {}{}", env!("CARGO_PKG_VERSION"), sections.collect::<String>())
}

fn rows(backends: &[&BackendState]) -> Vec<[String; 3]> {
    let row = |backend: &&BackendState| {
        let model = backend.model.as_ref().filter(|_| backend.chosen).map(|model| format!(":{model}"));
        let verdict = backend.ready.map_or("unknown", |ready| if ready { "ready" } else { "not ready" });
        let hint = backend.hint.as_ref().map(|hint| format!("; {hint}"));
        [
            format!("  {}{}", backend.name, model.unwrap_or_default()),
            verdict.to_owned(),
            backend.state.clone() + &hint.unwrap_or_default(),
        ]
    };
    backends.iter().map(row).collect()
}
