//! Getting one request answered: the limiter, and retries after outages.

use std::sync::Arc;

use thinkfn_backends::{Limiter, Reply, Request, runtime};
use thinkfn_core::retry::{RATE_LIMITED, Retries};

use crate::settings::Route;
use crate::{Error, Price, Result, Usage};

pub(crate) struct Delivery {
    pub(crate) route: Route,
    pub(crate) request: Request,
    pub(crate) retries: Retries,
}

/// A reply or a failure, with what all its tries used.
#[derive(Clone)]
pub(crate) struct Delivered {
    pub(crate) outcome: Result<Reply>,
    pub(crate) usage: Usage,
}

impl Delivery {
    /// A built-in back end's request runs wholly on our runtime, so that it gives up its place in the limiter even
    /// while its caller isn't polling, as when the consumer of a lazy map makes a call of its own. A program's own back
    /// end runs where its caller does, since it may need that runtime or interpreter, and for that reason has no limiter.
    pub(crate) async fn send(self) -> Delivered {
        if !self.route.is_built_in {
            return self.keep_trying(None).await;
        }
        let limiter = Limiter::of(&[&self.route.name, self.route.backend.address()].concat());
        let delivered = runtime::run(async { Ok(self.keep_trying(Some(limiter)).await) }).await;
        delivered.unwrap_or_else(|error| Delivered { outcome: Err(error), usage: Usage::default() })
    }

    async fn keep_trying(mut self, limiter: Option<Arc<Limiter>>) -> Delivered {
        let mut usage = Usage::default();
        let outcome = self.tries(limiter.as_deref(), &mut usage).await;
        let scrub = |error| self.request.api_key.iter().fold(error, |error, key| key.scrub(error));
        Delivered { outcome: outcome.map_err(scrub), usage }
    }

    async fn tries(&mut self, limiter: Option<&Limiter>, usage: &mut Usage) -> Result<Reply> {
        loop {
            let slot = match limiter {
                Some(limiter) => Some(limiter.admit().await),
                None => None,
            };
            let error = match self.route.backend.complete(&self.request).await {
                Ok(reply) => {
                    slot.into_iter().for_each(|slot| slot.served());
                    *usage += Usage::of_reply(reply.tokens, reply.usd.or_else(|| self.cost(&reply)));
                    return Ok(reply);
                }
                Err(error) => error,
            };
            *usage += Usage::of_failure();
            let Some(wait) = self.retries.after(&error, fastrand::f64()) else { return Err(self.gave_up(error)) };
            slot.into_iter().filter(|_| error.status() == Some(RATE_LIMITED)).for_each(|slot| slot.refused(wait));
            runtime::sleep(wait).await?;
        }
    }

    fn cost(&self, reply: &Reply) -> Option<f64> {
        let tokens = reply.tokens?;
        Price::listed(self.route.model.as_deref()?, tokens.input).map(|price| price.cost(tokens))
    }

    fn gave_up(&self, error: Error) -> Error {
        let error = match self.retries.failures() {
            tries @ 2.. => error.map_message(|message| format!("{message} (tried {tries} times)")),
            _ => error,
        };
        match error.retry_after() {
            Some(wait) if error.kind() == crate::ErrorKind::Transient => error
                .with_hint(format!("the provider asks for a wait of {} s; try again then", wait.as_secs_f64().ceil())),
            _ => error,
        }
    }
}
