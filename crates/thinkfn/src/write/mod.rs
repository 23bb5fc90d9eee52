//! A function that writes itself: a model drafts its body, and the draft must match the model's own answers.
//!
//! The loop is here, once. A [`Language`] only tries a draft, and says how the file would then read.

mod file;
mod trial;

use std::sync::Arc;

use futures_util::future::{join, join_all, try_join};
use schemars::JsonSchema;
use serde::Deserialize;
use thinkfn_backends::Question;
use thinkfn_core::Shape;
use thinkfn_core::json::Value;
use thinkfn_core::text::{abridge, count, digest, hex};

pub use self::file::SourceFile;
pub use self::trial::Trial;
use crate::ask::ask;
use crate::call::{deserialize, shape_of};
use crate::settings::Resolved;
use crate::{Client, Error, ErrorKind, Result, Settings, state};

const MAX_DRAFTS: usize = 3;
const WANTED_CASES: usize = 5;
const MIN_CASES: usize = 3;
/// A shorter input may well be a constant that the code needs.
const MIN_MEMORISED_CHARACTERS: usize = 4;
const MAX_FLAW_BYTES: usize = 6000;

const DRAFTING: &str = "Write the body of this function, so that ordinary code does what its description says, for \
    every input and not only for the examples. If that takes judgment, taste or knowledge of the world, say that it \
    can't be written, and why. The body must be plain to read, and have no effect but its result: no files, network, \
    processes or printing.";
const CHOOSING_CASES: &str = "Choose five calls with which to test an implementation of this function: two ordinary \
    ones, and three at the edges of what its description covers. Each must have one right answer. Keep them short, make \
    them differ from one another and from the description's examples, and give only their arguments.";

/// What a model offers as the function's body.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Draft {
    /// False if ordinary code can't do this.
    can_write: bool,
    /// Why not, if it can't.
    #[serde(default)]
    reason: String,
    /// The import statements that the body needs and the file lacks, one to an item.
    #[serde(default)]
    pub imports: Vec<String>,
    /// The statements inside the function, with no signature and no indentation of the first level.
    #[serde(default)]
    pub body: String,
}

/// A call, and the model's checked answer to it.
pub struct Case {
    /// The arguments, by name.
    pub arguments: Value,
    /// The answer.
    pub answer: Value,
}

/// What differs between programming languages.
pub trait Language {
    /// Fails if no draft could be tried, as when what the function needs doesn't load in the sandbox.
    fn rehearse(&self, trial: &Trial) -> impl Future<Output = Result<()>>;

    /// The model's checked answer to one call.
    fn answer(&self, arguments: &Value) -> impl Future<Output = Result<Value>>;

    /// The file with the draft in it and the cases as its tests, if it passes them and the user's own examples. An error
    /// of the kind [`ErrorKind::InvalidReply`] says what is wrong with the draft.
    fn try_draft(&self, draft: &Draft, cases: &[Case], trial: &Trial) -> impl Future<Output = Result<Vec<u8>>>;
}

/// A function that is to write itself.
pub struct Writing<'a> {
    /// The function, with no inputs.
    pub question: &'a Question,
    /// Its own settings.
    pub settings: &'a Settings,
    /// The type of a list of its calls' arguments.
    pub calls: Arc<Shape>,
    /// Its signature, and the types that it names. The model sees no more of the file.
    pub declaration: String,
    /// What the language asks of a draft.
    pub rules: &'a str,
    /// How many examples its author has given.
    pub examples: usize,
    /// The file.
    pub file: &'a SourceFile,
    /// Is told of progress.
    pub note: &'a (dyn Fn(&str) + Sync),
}

impl Writing<'_> {
    /// The file as it should be, which is yet to be saved; an error of the kind [`ErrorKind::Refused`] if the function can't
    /// be written. `first` is a call that is being made meanwhile, which becomes a case. Its failure is the outer error.
    pub async fn run(
        &self,
        language: &impl Language,
        first: impl Future<Output = Result<Option<Case>>>,
    ) -> Result<Result<Vec<u8>>> {
        let trial = match self.prepare(language).await {
            Ok(trial) => trial,
            Err(refusal) => return first.await.map(|_| Err(refusal)),
        };
        (self.note)(&format!("writing {}: asking for a draft and for test calls", self.name()));
        let asked = async { Ok(join(self.draft(None), self.cases(language)).await) };
        let (first, (draft, cases)) = try_join(first, asked).await?;
        Ok(async { self.improve(language, &trial, can_be_written(draft?)?, self.enough(first, cases?)?).await }.await)
    }

    /// [`run`](Self::run), for a program that shouldn't pay each time to learn that the function can't be written. The
    /// reason is kept until what the function declares changes.
    pub async fn run_unless_tried(
        &self,
        language: &impl Language,
        first: impl Future<Output = Result<Option<Case>>>,
    ) -> Result<Result<Vec<u8>>> {
        let parts = [
            self.file.path().as_os_str().as_encoded_bytes(),
            self.question.instructions.as_bytes(),
            self.declaration.as_bytes(),
        ];
        let store = Resolved::new(&Client::current(), self.settings)?.state_folder();
        let kept = store.join("write").join(format!("{}.txt", hex(&digest(parts)[..16])));
        if let Ok(reason) = std::fs::read_to_string(&kept) {
            return first.await.map(|_| Err(unwritable(reason)));
        }
        let written = self.run(language, first).await?;
        if let Some(error) = written.as_ref().err().filter(|error| error.kind() == ErrorKind::Refused) {
            // Without it, the next run only tries again.
            let _ = [store.clone(), store.join("write")].iter().try_for_each(|folder| state::create_folder(folder));
            // What follows the first line may quote the call's arguments.
            let _ = std::fs::write(kept, error.message().lines().next().unwrap_or_default());
        }
        Ok(written)
    }

    fn name(&self) -> &str {
        self.question.name.as_deref().unwrap_or_default()
    }

    /// Whatever can be refused is refused before anything is paid for.
    async fn prepare(&self, language: &impl Language) -> Result<Trial> {
        let client = Client::current();
        let settings = Resolved::new(&client, self.settings)?;
        if client.fake().is_some() {
            return Err(Error::new(ErrorKind::Config, "a fake model is answering, and a test must not edit the code"));
        } else if let Some(route) = settings.routes()?.iter().find(|route| !route.backend.reads_prompt()) {
            return Err(Error::new(ErrorKind::Config, format!("the {} back end can't write code", route.name)));
        }
        let trial = Trial::new(self.file, &settings)?;
        language.rehearse(&trial).await.map(|()| trial).map_err(|error| match error.kind() {
            ErrorKind::InvalidReply => {
                Error::new(ErrorKind::Config, format!("it can't be loaded in the sandbox: {}", error.message()))
                    .with_hint(
                        "move it to a module whose import needs no variables, no network and no file to write to",
                    )
            }
            _ => error,
        })
    }

    async fn improve(
        &self,
        language: &impl Language,
        trial: &Trial,
        mut draft: Draft,
        cases: Vec<Case>,
    ) -> Result<Vec<u8>> {
        let (mut number, mut told) = (0, String::new());
        loop {
            number += 1;
            let tried = match self.memorised(&draft, &cases, &told) {
                Some(input) => {
                    Err(Error::new(ErrorKind::InvalidReply, format!("it spells out the test input {input}")))
                }
                None => language.try_draft(&draft, &cases, trial).await,
            };
            let flaw = match tried {
                Err(flaw) if flaw.kind() == ErrorKind::InvalidReply => {
                    abridge(flaw.message(), MAX_FLAW_BYTES).into_owned()
                }
                Err(error) => return Err(error),
                Ok(written) => {
                    (self.note)(&format!(
                        "writing {}: draft {number} matches {}",
                        self.name(),
                        count(cases.len() as u64, "answer", "answers")
                    ));
                    return Ok(written);
                }
            };
            (self.note)(&format!(
                "writing {}: draft {number} failed: {}",
                self.name(),
                flaw.lines().next().unwrap_or_default()
            ));
            if number == MAX_DRAFTS {
                return Err(unwritable(format!("none of {MAX_DRAFTS} drafts passed\n{flaw}")));
            }
            told += &flaw;
            draft = can_be_written(self.draft(Some((&draft, &flaw))).await?)?;
        }
    }

    async fn draft(&self, last: Option<(&Draft, &str)>) -> Result<Draft> {
        let mut question = self.about_it("draft", &format!("{DRAFTING}\n\n{}", self.rules), shape_of::<Draft>()?);
        if let Some((draft, flaw)) = last {
            let text = [&draft.imports[..], std::slice::from_ref(&draft.body)].concat().join("\n");
            question
                .inputs
                .extend([("your_last_draft".into(), Value::String(text)), ("why_it_failed".into(), flaw.into())]);
        }
        let accept = |value: &Value| deserialize(value).map_err(|problem| Error::new(ErrorKind::InvalidReply, problem));
        Ok(ask(&Client::current(), question, &self.own_settings(), accept).await?.value)
    }

    /// They are chosen with no sight of a draft, and each is answered as a call of the function would be.
    async fn cases(&self, language: &impl Language) -> Result<Vec<Case>> {
        let question = self.about_it("tests", CHOOSING_CASES, self.calls.clone());
        let calls = ask(&Client::current(), question, &self.own_settings(), |calls| Ok(calls.clone())).await?.value;
        let mut distinct: Vec<&Value> = Vec::new();
        for call in calls.items() {
            distinct
                .extend(Some(call).filter(|call| {
                    distinct.len() < WANTED_CASES && !distinct.iter().any(|other| is_same(other, call))
                }));
        }
        let mut cases = Vec::new();
        for (arguments, answer) in
            distinct.iter().zip(join_all(distinct.iter().map(|call| language.answer(call))).await)
        {
            match answer {
                Ok(answer) => cases.push(Case { arguments: (*arguments).clone(), answer }),
                Err(error)
                    if matches!(error.kind(), ErrorKind::InvalidReply | ErrorKind::Refused | ErrorKind::CutOff) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(cases)
    }

    fn enough(&self, first: Option<Case>, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        // A function of a bool, or of nothing, has few calls to choose from; but then it has little need of a draft.
        if cases.len() + self.examples < MIN_CASES {
            return Err(unwritable(format!(
                "only {} could be answered, and it takes {MIN_CASES}",
                count(cases.len() as u64, "test call", "test calls")
            )));
        }
        cases.retain(|case| first.as_ref().is_none_or(|first| !is_same(&first.arguments, &case.arguments)));
        Ok(first.into_iter().chain(cases).collect())
    }

    /// A test input that the draft quotes, having been `told` of it by an earlier failure and not by the description.
    fn memorised(&self, draft: &Draft, cases: &[Case], told: &str) -> Option<String> {
        let is_given =
            |text: &str| self.question.instructions.contains(text) || self.calls.description().contains(text);
        let texts = cases.iter().flat_map(|case| case.arguments.members()).filter_map(|(_, value)| value.as_str());
        let mut quoted = texts
            .filter(|text| text.chars().count() >= MIN_MEMORISED_CHARACTERS && told.contains(text) && !is_given(text))
            .flat_map(|text| [format!("\"{text}\""), format!("'{text}'")]);
        quoted.find(|literal| draft.body.contains(literal))
    }

    fn about_it(&self, purpose: &str, instructions: &str, shape: Arc<Shape>) -> Question {
        let inputs = [
            ("declaration", &*self.declaration),
            ("description", &*self.question.instructions),
            ("result", self.question.shape.description()),
        ];
        Question {
            name: Some(format!("{}.{purpose}", self.name()).into()),
            instructions: instructions.into(),
            inputs: inputs.map(|(name, text)| (name.to_owned(), text.into())).into(),
            attachments: Vec::new(),
            shape,
            ..self.question.clone()
        }
    }

    /// The function's own opening and limits are meant for its answers.
    fn own_settings(&self) -> Settings {
        Settings { max_tokens: None, ..Settings::new().system("").cache(false).or(self.settings) }
    }
}

fn can_be_written(draft: Draft) -> Result<Draft> {
    if draft.can_write { Ok(draft) } else { Err(unwritable(format!("it needs a model: {}", draft.reason))) }
}

fn unwritable(reason: String) -> Error {
    Error::new(ErrorKind::Refused, reason)
}

fn is_same(one: &Value, other: &Value) -> bool {
    serde_json::to_value(one).ok() == serde_json::to_value(other).ok()
}
