use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use clap::Args;
use thinkfn::Settings;
use thinkfn::dynamic::SourceFile;

use crate::failure::{Failure, Outcome};
use crate::{Host, output, rust, until_interrupted};

/// Have a model write the body of a Python or Rust function, checked against the model's own answers.
#[derive(Args)]
pub(crate) struct Arguments {
    /// The function: durations.py::minutes, or src/lib.rs::minutes.
    #[arg(value_name = "FILE::FUNCTION")]
    target: String,
    /// Print the change as a diff, and leave the file as it is.
    #[arg(long)]
    dry_run: bool,
    /// The back end, in place of the function's own.
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The model, in place of the function's own.
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
}

pub(crate) fn run(arguments: &Arguments, host: &Host) -> Outcome {
    let misnamed = || {
        Failure::usage(format!("{:?} names no function of a .py or .rs file", arguments.target), "write FILE::FUNCTION")
    };
    let (path, name) = arguments.target.split_once("::").ok_or_else(misnamed)?;
    let choices = [("backend", &arguments.backend), ("model", &arguments.model)];
    if path.ends_with(".py") {
        // With -m, a file in the current folder could stand in for one of Python's own.
        let start = "import sys; del sys.path[0]; from thinkfn._write.command import main; main(*sys.argv[1:])";
        let mut python = Command::new(host.python());
        python.args(["-c", start, path, name, if arguments.dry_run { "dry" } else { "" }]);
        python.args(choices.map(|(_, value)| value.as_deref().unwrap_or_default()));
        return Err(Failure::file("run", host.python().as_ref(), &python.exec()));
    } else if !path.ends_with(".rs") {
        return Err(misnamed());
    }
    let mut settings = Settings::new();
    for (name, value) in choices.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))) {
        settings.set(name, &value.into()).map_err(Failure::Usage)?;
    }
    let file = SourceFile::open(Path::new(path))?;
    let not_written = |error: thinkfn::Error| error.map_message(|message| format!("{name} wasn't written: {message}"));
    let written =
        until_interrupted(async { rust::write(&file, name, settings, &output::note).await.map_err(not_written) })?;
    if arguments.dry_run {
        return output::lines(&file.diff(path, &written));
    }
    file.replace(&written)?;
    output::note(&format!("wrote {name} in {path}"));
    Ok(())
}
