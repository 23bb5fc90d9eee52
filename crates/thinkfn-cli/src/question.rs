//! A question as the command line asks it: its inputs, its type, and how its answer is printed.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Args;
use thinkfn::Attachment;
use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;

use crate::failure::{Failure, Outcome};
use crate::options::ReturnsOption;
use crate::{output, text};

#[derive(Args)]
pub(crate) struct QuestionOptions {
    /// An input: NAME=TEXT, or NAME=@FILE for text, an image or a PDF. Start text with @@ if it should start with @.
    #[arg(long, short, value_name = "NAME=TEXT")]
    input: Vec<String>,
    #[command(flatten)]
    returns: ReturnsOption,
    /// Print JSON even for a string, which is otherwise printed bare.
    #[arg(long)]
    json: bool,
}

impl QuestionOptions {
    pub(crate) fn question(&self, instructions: &str, piped: &[u8]) -> Outcome<Question> {
        let mut question = Question::new(instructions.trim().into(), self.returns.shape()?);
        for input in &self.input {
            let (name, given) = input.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
                Failure::usage(
                    format!("the input {input:?} has no name"),
                    "write --input NAME=TEXT, or --input NAME=@FILE",
                )
            })?;
            let value = match given.strip_prefix('@') {
                Some(text) if text.starts_with('@') => text.into(),
                Some(path) => from_file(&text::read(Path::new(path))?, Path::new(path), &mut question)?,
                None => given.into(),
            };
            question.inputs.push((name.to_owned(), value));
        }
        let piped =
            Some(from_file(piped, Path::new(text::STDIN), &mut question)?).filter(|piped| piped.as_str() != Some(""));
        question.inputs.extend(piped.map(|piped| ("stdin".to_owned(), piped)));
        Ok(question)
    }

    pub(crate) fn print(&self, answer: &Value) -> Outcome {
        if self.json { output::json(answer) } else { output::data(&answer.to_text()) }
    }
}

/// What is piped to us, if anything is.
pub(crate) fn piped() -> Outcome<Vec<u8>> {
    if io::stdin().is_terminal() { Ok(Vec::new()) } else { text::read(Path::new(text::STDIN)) }
}

fn from_file(bytes: &[u8], path: &Path, question: &mut Question) -> Outcome<Value> {
    if Attachment::media_type_of(bytes).is_none() {
        return text::decode(bytes, path).map(Value::String);
    }
    let attachment = Attachment::from_bytes(&path.file_name().unwrap_or_default().to_string_lossy(), bytes)?;
    Ok(attachment.attach(&mut question.attachments).into())
}
