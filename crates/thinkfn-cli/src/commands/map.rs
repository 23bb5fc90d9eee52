use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use futures_util::StreamExt;
use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::text::{count, hex, sha256};
use thinkfn::dynamic::{Asker, Batch};
use thinkfn::{Answer, Budget, Client, Error, ErrorKind, Scope, Source, Usage};

use crate::failure::{Failure, Outcome};
use crate::options::{ModelOptions, ReturnsOption};
use crate::table::{Destination, ReadOptions, Row, Table, Writer};
use crate::{output, until_interrupted};

/// Ask the same question of every row in a file.
///
/// The output has each row's own cells, then `result` (or a column for each field) and `error`. Answers are recorded as
/// they come, so the same command run again asks only for the rows that have none.
#[derive(Args)]
pub(crate) struct Arguments {
    /// CSV, TSV, JSON Lines, xlsx or plain lines; - for standard input.
    file: PathBuf,
    /// What the model should do with each row.
    prompt: String,
    #[command(flatten)]
    returns: ReturnsOption,
    /// Write to this .csv, .tsv or .jsonl file, and not to standard output.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON Lines, whatever the input is.
    #[arg(long, conflicts_with = "output")]
    json: bool,
    /// Work on this many rows at once [default: as many as the provider allows].
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Stop asking once this run has spent this much: dollars, or a number with `tokens` after it.
    #[arg(long, value_name = "USD", value_parser = budget)]
    budget: Option<Budget>,
    /// Use Anthropic's or OpenAI's batch API: half the price, within a day.
    #[arg(long, conflicts_with_all = ["budget", "workers"])]
    batch: bool,
    /// Say what became of a submission that was interrupted: the batch's id, or `none`.
    #[arg(long, value_name = "ID", requires = "batch")]
    submitted: Option<String>,
    /// Forget the answers of earlier runs.
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    model: ModelOptions,
}

struct Job<'a> {
    arguments: &'a Arguments,
    table: Table,
    asker: Asker<'a>,
    question: Question,
}

#[derive(Default)]
struct Tally {
    answered: u64,
    kept: u64,
    failed: u64,
    empty: u64,
    first_failure: Option<String>,
    stopped_by: Option<Error>,
}

pub(crate) fn run(arguments: &Arguments) -> Outcome {
    let settings = arguments.model.settings()?;
    let question = Question::new(arguments.prompt.as_str().into(), arguments.returns.shape()?);
    if arguments.prompt.trim().is_empty() {
        return Err(Failure::usage("the prompt is empty", "say what the model should do with each row"));
    }
    let destination = arguments.output.as_deref().map(|path| Destination::claim(path, &arguments.file)).transpose()?;
    let table = Table::open(&arguments.file, &arguments.reading)?;
    let mut writer = Writer::new(destination, arguments.json, &table, &question.shape)?;

    let file = arguments.file.canonicalize().unwrap_or_else(|_| arguments.file.clone());
    let name = format!("thinkfn map {} {}", file.display(), hex(&sha256(arguments.prompt.trim().as_bytes())[..8]));
    let scope = if arguments.fresh { Scope::current().durable_afresh(&name) } else { Scope::current().durable(&name) }?;
    if !arguments.batch && Batch::of(&scope)?.is_unfinished()? {
        return Err(Failure::usage(
            "this job has a batch that is paid for and not yet used",
            "run it again with --batch",
        ));
    }
    let budget = arguments.budget.clone().unwrap_or_else(Budget::unlimited);
    let client = Client::current();
    let job = Job { arguments, table, asker: Asker::new(&client, &settings)?, question };

    let outcome = until_interrupted(async {
        match arguments.batch {
            true => job.in_batches(scope, &mut writer).await,
            false => {
                scope.with_budget(&budget).run(job.answer_rows(&mut writer)).await.map(|tally| (tally, budget.spent()))
            }
        }
    });
    if matches!(outcome, Err(Failure::Interrupted)) {
        let but = if arguments.fresh { ", without --fresh," } else { "" };
        output::note(&format!("Stopped. The answers so far are kept: run the same command{but} to go on."));
    }
    let (tally, usage) = outcome?;
    match &arguments.output {
        Some(path) if tally.answered == 0 && path.exists() => {
            output::note(&format!("No row was answered, so {} is left as it was.", path.display()));
        }
        _ if tally.answered == 0 && tally.stopped_by.is_some() => {}
        _ => writer.finish()?,
    }
    tally.report(usage)
}

impl Job<'_> {
    /// None for a row that has nothing to send.
    fn ask(&self, row: &Row) -> impl Future<Output = thinkfn::Result<Option<Answer<Value>>>> + use<'_> {
        let question = self.table.inputs(row).map(|inputs| Question { inputs, ..self.question.clone() });
        async move {
            let Some(question) = question else { return Ok(None) };
            self.asker.ask(question, |value| Ok(value.clone())).await.map(Some)
        }
    }

    async fn answer_rows(&self, writer: &mut Writer) -> Outcome<Tally> {
        let mut tally = Tally::default();
        let mut rows = self.table.rows()?;
        let (started, unreadable) = (RefCell::new(VecDeque::new()), RefCell::new(None));
        let start = |row| self.ask(started.borrow_mut().push_back_mut(row));
        let readable = rows.by_ref().map_while(|row| row.map_err(|failure| unreadable.replace(Some(failure))).ok());
        let map = thinkfn::map(start, readable).expecting(self.table.row_count());
        let shares_the_screen = self.arguments.output.is_none() && io::stdout().is_terminal();
        let mut results = self
            .arguments
            .workers
            .iter()
            .fold(map, |map, workers| map.workers(workers.get()))
            .progress(!shares_the_screen)
            .stream();
        while let Some(outcome) = results.next().await {
            // When the very first row is doomed there is nothing to show, and an earlier output is better left as it is.
            if let Some(cause) = outcome.as_ref().err().filter(|error| error.dooms_every_call() && tally.answered == 0)
                && cause.kind() != ErrorKind::Budget
            {
                // Those in flight may still be paid for.
                results.count().await;
                return Err(cause.clone().into());
            }
            let row = started.borrow_mut().pop_front();
            row.map_or(Ok(()), |row| tally.write(&row, outcome, writer))?;
        }
        tally.stopped_by = results.stopped_by().cloned();
        drop(results);
        unreadable.take().map_or(Ok(()), Err)?;

        // After a stop, the remaining rows still get whatever answers earlier runs have for them.
        let spend_nothing = Scope::current().with_budget(&Budget::tokens(0));
        for row in rows {
            let (row, not_asked) =
                (row?, |_| Error::new(ErrorKind::Cancelled, "not asked, because the run stopped early"));
            tally.write(&row, spend_nothing.run(self.ask(&row)).await.map_err(not_asked), writer)?;
        }
        Ok(tally)
    }

    async fn in_batches(&self, scope: Scope, writer: &mut Writer) -> Outcome<(Tally, Usage)> {
        let batch = Batch::of(&scope)?;
        let (scope, mut usage) = (scope.with_batch(&batch), Usage::default());
        if let Some(submitted) = &self.arguments.submitted {
            batch.resolve(Some(submitted.as_str()).filter(|id| *id != "none"))?;
        }
        let explain = |error: Error| {
            match error.kind() {
            ErrorKind::Undecided => error.with_hint(
                "look among the provider's batches, then run this again with --submitted ID, or --submitted none if it isn't there",
            ),
            _ => error,
        }
        };
        let waiting = |id: &str| {
            output::note(&format!("Waiting for the batch {id}. You can stop, and run the same command later."))
        };
        loop {
            usage += batch.collect(&self.asker, waiting).await.map_err(explain)?;
            // Each round is its own run of the job, in which every recorded answer can be given out again.
            let round = scope.clone().rerun(true)?;
            for row in self.table.rows()? {
                match round.run(self.ask(&row?)).await {
                    Err(error) if error.dooms_every_call() => return Err(error.into()),
                    _ => {}
                }
            }
            if !batch.submit().await.map_err(explain)? {
                let tally = scope.clone().rerun(false)?.run(self.answer_rows(writer)).await?;
                batch.finish()?;
                return Ok((Tally { kept: 0, ..tally }, usage));
            }
        }
    }
}

impl Tally {
    fn write(&mut self, row: &Row, outcome: thinkfn::Result<Option<Answer<Value>>>, writer: &mut Writer) -> Outcome {
        match outcome {
            Ok(Some(answer)) => {
                self.answered += 1;
                self.kept += u64::from(answer.source != Source::Model);
                writer.row(row, Ok(&answer.value))
            }
            Ok(None) => {
                self.empty += 1;
                writer.row(row, Err("not asked, because there is nothing to send"))
            }
            Err(error) => {
                self.failed += 1;
                self.first_failure.get_or_insert_with(|| format!("line {}: {}", row.line, error.message()));
                writer.row(row, Err(error.message()))
            }
        }
    }

    fn report(self, usage: Usage) -> Outcome {
        let mut parts = vec![format!("{} answered", count(self.answered, "row", "rows"))];
        let others =
            [(self.kept, "of them by earlier runs"), (self.empty, "empty"), (self.failed, "without an answer")];
        parts.extend(others.iter().filter(|(rows, _)| *rows > 0).map(|(rows, what)| format!("{rows} {what}")));
        output::note(&format!("{}; {usage}", parts.join(", ")));
        match (self.stopped_by, self.first_failure) {
            (Some(cause), _) => Err(Failure::Failed(cause)),
            (None, Some(first)) => Err(Failure::Failed(
                Error::new(ErrorKind::InvalidReply, first)
                    .with_hint("run the same command to ask again for only the rows that failed"),
            )),
            (None, None) => Ok(()),
        }
    }
}

fn budget(text: &str) -> Result<Budget, &'static str> {
    let budget = match text.strip_suffix("tokens") {
        Some(tokens) => tokens.trim().parse().ok().map(Budget::tokens),
        None => text.trim_start_matches('$').parse().ok().filter(|usd| *usd >= 0.0).map(Budget::usd),
    };
    budget.ok_or("write dollars, as in 2.50, or tokens, as in 100000tokens")
}
