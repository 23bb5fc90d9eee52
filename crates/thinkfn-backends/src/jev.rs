//! Jev, which writes no text: it takes the inputs and typed questions about them, and gives probabilities.

use serde_json::json;
use thinkfn_core::json::Value;
use thinkfn_core::{Choice, ChoiceKind, Error, ErrorKind, Price, Result, Tokens};

use crate::http::{Endpoint, Payload, read_json};
use crate::{Access, Backend, BoxFuture, Probabilities, Reply, Request, Secret};

const DEFAULT_URL: &str = "https://api.typesafe.ai";
const DEFAULT_MODEL: &str = "jev-latest";
const USD_PER_MILLION_INPUT_TOKENS: f64 = 0.042;
const MAX_LABELS: usize = 255;
const LEVELS: std::ops::RangeInclusive<usize> = 2..=10;
/// Jev reads 32,000 tokens, and no text has as many bytes to a token as this.
const MAX_STATE_BYTES: usize = 32_000 * 16;
/// The name of the one question of an answer that is not a record.
const ONLY_QUESTION: &str = "answer";

pub(crate) struct Jev {
    endpoint: Endpoint,
    default_model: String,
}

impl Jev {
    pub(crate) const NAME: &str = "jev";
    /// The `jev` command's name for it, and then the SDK's.
    pub(crate) const KEY_VARIABLES: [&str; 2] = ["JEV_API_KEY", "TYPESAFE_API_KEY"];

    pub(crate) fn new(access: Access<'_>) -> Result<Self> {
        let either = |names: [&str; 2]| names.into_iter().find_map(|name| access.environment.get(name));
        let key =
            access.api_key.cloned().or_else(|| either(Self::KEY_VARIABLES).map(Secret::from)).ok_or_else(|| {
                Error::new(ErrorKind::Config, "the jev back end has no key").with_hint(
                    "set JEV_API_KEY to the key that you gave `jev login`, which keeps it for the jev command alone",
                )
            })?;
        let url = access.base_url.map(str::to_owned).or_else(|| either(["JEV_API_BASE", "TYPESAFE_BASE_URL"]));
        Ok(Self {
            endpoint: Endpoint::new(
                Self::NAME,
                url.as_deref().unwrap_or(DEFAULT_URL),
                Some(("authorization", key)),
                &[],
            )?,
            default_model: access.environment.get("TYPESAFE_DEFAULT_MODEL").unwrap_or(DEFAULT_MODEL.to_owned()),
        })
    }
}

impl Backend for Jev {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let choices = request.question.shape.choices(MAX_LABELS).map_err(unsupported)?;
            let questions = choices
                .iter()
                .map(|choice| Ok((name_of(choice), question(choice, request)?)))
                .collect::<Result<Vec<_>>>()?;
            let state = Value::object(request.question.inputs.clone());
            if state.to_json().len() > MAX_STATE_BYTES {
                return Err(Error::new(ErrorKind::Input, "the inputs are far beyond Jev's limit of 32,000 tokens")
                    .with_hint("send less"));
            }
            // A model that was set for another back end is not Jev's to see.
            let model =
                request.model.as_deref().filter(|model| model.starts_with("jev")).unwrap_or(&self.default_model);
            let body =
                Value::object([("state", state), ("model", model.into()), ("questions", Value::object(questions))]);
            let exchange = async {
                let response =
                    self.endpoint.send("/v1/systemone", Payload::Json(body.to_json().into()), request.timeout).await?;
                reply(&choices, &read_json(response, request.timeout).await?)
            };
            exchange.await.map_err(|error| self.endpoint.explain(error))
        })
    }

    fn default_model(&self) -> Option<&str> {
        Some(&self.default_model)
    }

    fn address(&self) -> &str {
        self.endpoint.address()
    }

    fn reads_prompt(&self) -> bool {
        false
    }

    fn probe<'a>(&'a self, _model: Option<&'a str>) -> BoxFuture<'a, Result<String>> {
        Box::pin(self.endpoint.probe("/v1/models"))
    }
}

fn unsupported(problem: String) -> Error {
    Error::new(ErrorKind::UnsupportedType, format!("Jev can't answer this: {problem}"))
        .with_hint("it gives a bool, one of up to 255 labels, one of 2 to 10 integers, or a record of those")
}

fn name_of(choice: &Choice) -> &str {
    choice.field.as_deref().unwrap_or(ONLY_QUESTION)
}

fn question(choice: &Choice, request: &Request) -> Result<Value> {
    // Jev isn't shown a question's name, so a field's has to be in its instructions.
    let field = choice.field.as_ref().map(|field| format!("This question is about: {field}."));
    let parts =
        [request.opening.as_deref(), Some(&*request.question.instructions), field.as_deref(), choice.note.as_deref()];
    let instructions = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    let described = |(value, note): &(Value, Option<String>)| match note {
        Some(note) => Value::String(format!("{}: {note}", value.to_text())),
        None => Value::String(value.to_text().into_owned()),
    };
    let (kind, criteria) = match choice.kind {
        ChoiceKind::YesOrNo => ("noul", None),
        ChoiceKind::Label => (
            "choice",
            Some(Value::Object(
                choice.options.iter().map(|option| (option.0.to_text().into(), described(option))).collect(),
            )),
        ),
        ChoiceKind::Level if LEVELS.contains(&choice.options.len()) => {
            ("score", Some(Value::Array(choice.options.iter().map(described).collect())))
        }
        ChoiceKind::Level => {
            return Err(unsupported(format!("`{}` has {} levels", name_of(choice), choice.options.len())));
        }
    };
    Ok(Value::object(
        [("type", kind.into()), ("instructions", Value::String(instructions))]
            .into_iter()
            .chain(criteria.map(|criteria| ("criteria", criteria))),
    ))
}

fn reply(choices: &[Choice], response: &Value) -> Result<Reply> {
    let (mut values, mut probabilities) = (Vec::new(), Vec::new());
    for choice in choices {
        let answer = &response["answers"][name_of(choice)];
        let (value, options) = decide(choice, answer).ok_or_else(|| {
            Error::new(ErrorKind::InvalidReply, format!("its answer doesn't fit the question: {}", json!(answer)))
        })?;
        values.push((name_of(choice), value));
        probabilities.push(Probabilities { field: choice.field.clone(), options });
    }
    let value =
        if choices.iter().any(|choice| choice.field.is_some()) { Value::object(values) } else { values.remove(0).1 };
    let count = |name: &str| response["usage"][name].as_u64();
    let tokens = count("input_tokens").map(|input| Tokens {
        input,
        output: count("output_tokens").unwrap_or(0),
        ..Tokens::default()
    });
    Ok(Reply {
        text: value.to_json(),
        tokens,
        usd: tokens.map(|tokens| Price::new(USD_PER_MILLION_INPUT_TOKENS, 0.0).cost(tokens)),
        model: response["model"].as_str().map(str::to_owned),
        probabilities,
        ..Reply::default()
    })
}

/// The value, and the probability of each that it could have been.
fn decide(choice: &Choice, answer: &Value) -> Option<(Value, Vec<(Value, f64)>)> {
    let probability =
        |given: &Value| given.as_number().map(|number| number.to_float()).filter(|chance| (0.0..=1.0).contains(chance));
    let (values, given) = (choice.options.iter().map(|(value, _)| value.clone()), &answer["probabilities"]);
    match choice.kind {
        ChoiceKind::YesOrNo => {
            let yes = probability(&answer["noul"])?;
            Some((Value::Bool(yes >= 0.5), vec![(Value::Bool(true), yes), (Value::Bool(false), 1.0 - yes)]))
        }
        ChoiceKind::Label => {
            let options =
                values.map(|label| Some((label.clone(), given.get(&label.to_text()).map_or(Some(0.0), probability)?)));
            let options = options.collect::<Option<Vec<_>>>()?;
            options.iter().any(|(label, _)| *label == answer["choice"]).then(|| (answer["choice"].clone(), options))
        }
        // The likeliest level, and the lowest of a tie. `score` is a mean, and may be a level that is unlikely.
        ChoiceKind::Level => {
            let options = values.enumerate().map(|(at, level)| Some((level, probability(&given[&*at.to_string()])?)));
            let options =
                options.collect::<Option<Vec<_>>>().filter(|options| options.len() == given.members().len())?;
            Some((options.iter().rev().max_by(|one, other| one.1.total_cmp(&other.1))?.0.clone(), options))
        }
    }
}
