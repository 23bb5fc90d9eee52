use clap::Args;
use thinkfn::Client;
use thinkfn::dynamic::ask;

use crate::failure::Outcome;
use crate::options::ModelOptions;
use crate::question::{QuestionOptions, piped};
use crate::until_interrupted;

/// Ask one question, and print the checked answer.
#[derive(Args)]
#[command(after_help = "Piped text is an input too, called `stdin`:\n  \
                        git diff | thinkfn call 'Does this change need a test?' --returns bool")]
pub(crate) struct Arguments {
    /// What the model should do.
    prompt: String,
    #[command(flatten)]
    question: QuestionOptions,
    #[command(flatten)]
    model: ModelOptions,
}

pub(crate) fn run(arguments: Arguments) -> Outcome {
    let (settings, question) =
        (arguments.model.settings()?, arguments.question.question(&arguments.prompt, &piped()?)?);
    let answer = until_interrupted(ask(&Client::current(), question, &settings, |value| Ok(value.clone())))?;
    arguments.question.print(&answer.value)
}
