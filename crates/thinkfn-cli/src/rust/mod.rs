//! A Rust function that writes itself: finding it, trying a draft with cargo, and splicing that in.

mod declared;
mod lint;
mod package;
mod splice;
mod types;

use std::ffi::OsString;
use std::sync::Arc;

use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::{Case, Draft, Language, Shape, SourceFile, Trial, Writing, ask};
use thinkfn::{Client, Error, ErrorKind, Result, Settings};

use self::declared::Declared;
use self::package::Package;
use self::types::Kind;

const RULES: &str = "The language is Rust. Use only the standard library, with no `unsafe`. The function returns a \
    Result, so wrap its value in Ok. For an input that has no answer, return \
    Err(thinkfn::Error::new(thinkfn::ErrorKind::Input, \"why\").into()) rather than panic.";

struct Rust<'a> {
    text: &'a str,
    declared: &'a Declared,
    package: Package,
    question: Question,
    settings: Settings,
}

/// The file as it should be. `settings` win over the function's own.
pub(crate) async fn write(
    file: &SourceFile,
    name: &str,
    settings: Settings,
    note: &(dyn Fn(&str) + Sync),
) -> Result<Vec<u8>> {
    let text = std::str::from_utf8(file.bytes()).map_err(|error| unusable(format!("it isn't UTF-8: {error}")))?;
    let declared = Declared::find(text, name)?;
    let calls = Kind::Slice(Box::new(Kind::Struct {
        name: String::new(),
        note: String::new(),
        fields: declared.parameters.clone(),
    }));
    let (calls, result) =
        (Arc::new(Shape::compile(calls.schema())?), Arc::new(Shape::compile(declared.result.schema())?));
    let question =
        Question { name: Some(declared.name().into()), ..Question::new(declared.instructions.as_str().into(), result) };
    let settings = settings.over(&declared.settings);
    let rust = Rust { text, declared: &declared, package: Package::around(file.path())?, question, settings };
    let writing = Writing {
        question: &rust.question,
        settings: &rust.settings,
        calls,
        declaration: declared.declaration(text),
        rules: RULES,
        examples: declared.examples().len(),
        file,
        note,
    };
    writing.run(&rust, async { Ok(None) }).await?
}

impl Language for Rust<'_> {
    async fn rehearse(&self, trial: &Trial) -> Result<()> {
        let unbuilt = |error: Error| {
            if error.kind() == ErrorKind::InvalidReply {
                unusable(format!("it doesn't compile:\n{error}"))
            } else {
                error
            }
        };
        self.package.build(self.text, trial).await.map(drop).map_err(unbuilt)
    }

    async fn answer(&self, arguments: &Value) -> Result<Value> {
        let inputs = arguments.members().iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let question = Question { inputs, ..self.question.clone() };
        Ok(ask(&Client::current(), question, &self.settings, |value| Ok(value.clone())).await?.value)
    }

    async fn try_draft(&self, draft: &Draft, cases: &[Case], trial: &Trial) -> Result<Vec<u8>> {
        let (declared, body) = (self.declared, lint::checked_body(draft)?);
        let test = splice::test(declared, cases);
        let only_for_the_trial = splice::trial_tests(declared, cases, &self.package.library);
        let programs = self
            .package
            .build(&splice::file(self.text, declared, &body, &(test.clone() + &only_for_the_trial)), trial)
            .await?;
        let mut has_run = false;
        for program in programs {
            let tested = trial
                .test(vec![program.into(), OsString::from(splice::test_name(declared)), "--show-output".into()])
                .await;
            has_run |= !tested.map_err(|failure| failure.map_message(what_failed))?.contains("running 0 tests");
        }
        if !has_run {
            return Err(unusable("`cargo test` doesn't compile it, with the default features".into()));
        }
        Ok(splice::file(self.text, declared, &body, &test).into())
    }
}

/// What the tests printed, without their runner's own remarks.
fn what_failed(output: &str) -> String {
    let is_remark = |line: &&str| {
        line.is_empty()
            || ["running ", "thread '", "note: ", "failures:", "test ", "---- "]
                .iter()
                .any(|start| line.starts_with(start))
    };
    Vec::from_iter(output.lines().filter(|line| !is_remark(line) && !line.contains("_gives_the_checked_answers")))
        .join("\n")
}

/// The function can't be written as it stands, whatever the draft.
fn unusable(problem: String) -> Error {
    Error::new(ErrorKind::Config, problem)
}
