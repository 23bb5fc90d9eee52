use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Args;
use thinkfn::backend::Question;
use thinkfn::dynamic::ask;
use thinkfn::dynamic::json::Value;
use thinkfn::{Attachment, Client};

use crate::failure::{Failure, Outcome};
use crate::options::{ModelOptions, ReturnsOption};
use crate::{output, text, until_interrupted};

/// Ask one question, and print the checked answer.
#[derive(Args)]
#[command(after_help = "Piped text is an input too, called `stdin`:\n  \
                        git diff | thinkfn call 'Does this change need a test?' --returns bool")]
pub(crate) struct Arguments {
    /// What the model should do.
    prompt: String,
    /// An input: NAME=TEXT, or NAME=@FILE for text, an image or a PDF. Start text with @@ if it should start with @.
    #[arg(long, short, value_name = "NAME=TEXT")]
    input: Vec<String>,
    #[command(flatten)]
    returns: ReturnsOption,
    /// Print JSON even for a string, which is otherwise printed bare.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

pub(crate) fn run(arguments: Arguments) -> Outcome {
    let settings = arguments.model.settings()?;
    let mut question = Question::new(arguments.prompt.into(), arguments.returns.shape()?);
    for input in &arguments.input {
        let (name, given) = input.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
            Failure::usage(format!("the input {input:?} has no name"), "write --input NAME=TEXT, or --input NAME=@FILE")
        })?;
        let value = match given.strip_prefix('@') {
            Some(text) if text.starts_with('@') => text.into(),
            Some(path) => from_file(Path::new(path), &mut question)?,
            None => given.into(),
        };
        question.inputs.push((name.to_owned(), value));
    }
    if !io::stdin().is_terminal() {
        let piped = Some(from_file(Path::new(text::STDIN), &mut question)?).filter(|piped| piped.as_str() != Some(""));
        question.inputs.extend(piped.map(|piped| ("stdin".to_owned(), piped)));
    }
    let answer = until_interrupted(ask(&Client::current(), question, &settings, |value| Ok(value.clone())))?;
    if arguments.json { output::json(&answer.value) } else { output::data(&answer.value.to_text()) }
}

fn from_file(path: &Path, question: &mut Question) -> Outcome<Value> {
    let bytes = text::read(path)?;
    if Attachment::media_type_of(&bytes).is_none() {
        return text::decode(&bytes, path).map(Value::String);
    }
    let attachment = Attachment::from_bytes(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes)?;
    Ok(attachment.attach(&mut question.attachments).into())
}
