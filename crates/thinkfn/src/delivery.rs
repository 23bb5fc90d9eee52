//! Getting one request answered: budgets, the limiter, and retries after outages.

use std::sync::Arc;

use thinkfn_backends::{Limiter, Reply, Request, Stop, runtime};
use thinkfn_core::Framing;
use thinkfn_core::retry::{RATE_LIMITED, Retries};

use crate::memory::{Kept, Receipt};
use crate::settings::Route;
use crate::{Error, ErrorKind, Result, Scope, Usage};

pub(crate) struct Delivery {
    pub(crate) route: Route,
    pub(crate) request: Request,
    pub(crate) retries: Retries,
    pub(crate) scope: Scope,
    pub(crate) framing: Framing,
    pub(crate) receipt: Option<Receipt>,
    pub(crate) on_retry: Option<OnRetry>,
}

/// Is told how many tries have failed, and the last one's error.
pub(crate) type OnRetry = Box<dyn Fn(u32, &Error) + Send + Sync>;

/// A reply or a failure, with what all its tries used.
#[derive(Clone)]
pub(crate) struct Delivered {
    pub(crate) outcome: Result<Reply>,
    pub(crate) usage: Usage,
    pub(crate) is_journalled: bool,
}

impl Delivery {
    /// A built-in back end's request runs wholly on our runtime, so that it gives up its place in the limiter even
    /// while its caller isn't polling, as when the consumer of a lazy map makes a call of its own. A program's own back
    /// end runs where its caller does, since it may need that runtime or interpreter, and for that reason has no limiter.
    pub(crate) async fn send(self) -> Delivered {
        #[cfg(feature = "store")]
        if let Some(batch) = self.scope.batch() {
            return Delivered {
                outcome: Box::pin(batch.reply(&self)).await,
                usage: Usage::default(),
                is_journalled: false,
            };
        }
        if !self.route.is_built_in {
            return self.keep_trying(None).await;
        }
        let limiter = Limiter::of(&[&self.route.name, self.route.backend.address()].concat());
        let delivered = runtime::run(async { Ok(self.keep_trying(Some(limiter)).await) }).await;
        delivered.unwrap_or_else(|error| Delivered {
            outcome: Err(error),
            usage: Usage::default(),
            is_journalled: false,
        })
    }

    async fn keep_trying(mut self, limiter: Option<Arc<Limiter>>) -> Delivered {
        let mut usage = Usage::default();
        let outcome = self.tries(limiter.as_deref(), &mut usage).await;
        let finished = outcome.as_ref().ok().filter(|reply| reply.stop == Stop::Finished);
        if let Some((record, reply)) = self.receipt.as_ref().zip(finished) {
            record(&Kept {
                text: reply.text.clone(),
                framing: self.framing,
                model: reply.model.clone().or(self.route.model.clone()),
            });
        }
        Delivered {
            outcome: outcome.map_err(|error| self.without_key(error)),
            usage,
            is_journalled: self.receipt.is_some(),
        }
    }

    async fn tries(&mut self, limiter: Option<&Limiter>, usage: &mut Usage) -> Result<Reply> {
        loop {
            // Inner budgets are asked last, so every request reserves in the same order and none waits on another in a ring.
            let mut reservations = Vec::new();
            for budget in self.scope.budgets() {
                reservations.push(budget.reserve(limiter.is_some()).await?);
            }
            let slot = match limiter {
                Some(limiter) => Some(limiter.admit().await),
                None => None,
            };
            self.request.question.transcript.iter().for_each(|transcript| transcript.show(""));
            let outcome = self.route.backend.complete(&self.request).await;
            let used = match &outcome {
                Ok(reply) => self.route.usage(reply),
                Err(error) if error.status().is_some() || error.kind() == ErrorKind::Transient => Usage::of_failure(),
                // It was refused before it was sent.
                Err(_) => Usage::default(),
            };
            let is_counted = !matches!(outcome, Ok(Reply { tokens: None, .. }));
            reservations.into_iter().for_each(|reservation| reservation.settle(used, is_counted));
            *usage += used;
            let error = match outcome {
                Ok(reply) => {
                    slot.into_iter().for_each(|slot| slot.served());
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let Some(wait) = self.retries.after(&error, fastrand::f64()) else { return Err(self.gave_up(error)) };
            slot.into_iter().filter(|_| error.status() == Some(RATE_LIMITED)).for_each(|slot| slot.refused(wait));
            if let Some(on_retry) = &self.on_retry {
                on_retry(self.retries.failures(), &self.without_key(error));
            }
            runtime::sleep(wait).await?;
        }
    }

    /// A digest of what is asked of which model, and of anything `more`.
    pub(crate) fn digest(&self, more: &str) -> [u8; 32] {
        let Request { system, prompt, schema, attempt, model, effort, temperature, .. } = &self.request;
        let options = format!("{attempt} {model:?} {effort:?} {temperature:?}");
        let schema = schema.as_ref().map_or("", |schema| schema.get());
        let parts = [&*self.route.name, more, &options, system, prompt, schema];
        thinkfn_core::text::digest(parts.map(str::as_bytes))
    }

    fn without_key(&self, error: Error) -> Error {
        self.request.api_key.iter().fold(error, |error, key| key.scrub(error))
    }

    fn gave_up(&self, error: Error) -> Error {
        let error = match self.retries.failures() {
            tries @ 2.. => error.map_message(|message| format!("{message} (tried {tries} times)")),
            _ => error,
        };
        match error.retry_after() {
            Some(wait) if error.kind() == ErrorKind::Transient => error
                .with_hint(format!("the provider asks for a wait of {} s; try again then", wait.as_secs_f64().ceil())),
            _ => error,
        }
    }
}
