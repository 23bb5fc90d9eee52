//! Identical requests that are in flight together go out once.
//!
//! It is the request that is shared, not the call: any of its callers drives it, each checks the reply for itself, and
//! it is abandoned only when all of them have gone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use futures_util::future::{BoxFuture, FutureExt, Shared};
use thinkfn_backends::{PerProcess, locked};

use crate::delivery::{Delivered, Delivery};
use crate::{ErrorKind, Usage};

static IN_FLIGHT: PerProcess<Mutex<HashMap<[u8; 32], Weak<Sent>>>> = PerProcess::new(Mutex::default);

struct Sent {
    digest: [u8; 32],
    delivered: Shared<BoxFuture<'static, Delivered>>,
    is_paid_for: AtomicBool,
}

/// One caller's interest in a request.
pub(crate) struct Flight {
    sent: Arc<Sent>,
    /// This caller's own request, which is kept back when another's went first.
    own: Option<Delivery>,
}

fn in_flight() -> MutexGuard<'static, HashMap<[u8; 32], Weak<Sent>>> {
    locked(IN_FLIGHT.get())
}

impl Flight {
    pub(crate) fn join(delivery: Delivery) -> Self {
        let digest =
            delivery.digest(&format!("{} {:?}", delivery.route.backend.address(), delivery.request.max_tokens));
        let mut in_flight = in_flight();
        if let Some(sent) = in_flight.get(&digest).and_then(Weak::upgrade) {
            return Self { sent, own: Some(delivery) };
        }
        let sent =
            Arc::new(Sent { digest, delivered: delivery.send().boxed().shared(), is_paid_for: AtomicBool::new(false) });
        in_flight.insert(digest, Arc::downgrade(&sent));
        Self { sent, own: None }
    }

    pub(crate) async fn landed(&mut self) -> Delivered {
        let mut delivered = self.sent.delivered.clone().await;
        delivered.is_journalled &= self.own.is_none();
        // Another caller's budget, key or code is no reason for this one to fail.
        let is_personal =
            |kind| matches!(kind, ErrorKind::Budget | ErrorKind::Auth | ErrorKind::Billing | ErrorKind::Cancelled);
        match self.own.take() {
            Some(own) if delivered.outcome.as_ref().is_err_and(|error| is_personal(error.kind())) => own.send().await,
            _ if self.sent.is_paid_for.swap(true, Ordering::Relaxed) => {
                Delivered { usage: Usage::default(), ..delivered }
            }
            _ => delivered,
        }
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        let mut in_flight = in_flight();
        if in_flight.get(&self.digest).is_some_and(|newest| newest.strong_count() == 0) {
            in_flight.remove(&self.digest);
        }
    }
}
