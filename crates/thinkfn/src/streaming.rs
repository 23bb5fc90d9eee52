//! Showing a reply while it arrives.

use std::task::Poll;

use futures_util::{FutureExt, Stream, stream};
use thinkfn_backends::{Question, Transcript, runtime};
use thinkfn_core::json::Value;
use tokio::sync::watch::Receiver;

use crate::{Answer, Result};

/// Each partial value is the whole reply read again, so once a reply is long, one is given only when it has grown by
/// this part. The work then stays in proportion to its length.
const GROWTH_DIVISOR: usize = 16;
const SHORT_REPLY_BYTES: usize = 2048;

/// What a streamed call gives.
#[derive(Clone, Debug)]
pub enum Streamed<T, Unchecked = serde_json::Value> {
    /// What has arrived so far. **Nothing about it is checked**: it may lack fields or have the wrong types, and if the
    /// reply is sent back, the next one starts from nothing.
    Partial(Unchecked),
    /// The answer, checked as any other is. It comes last.
    Checked(Answer<T>),
}

/// Follows the call that `ask` makes of the question.
pub fn stream<T, Asking>(
    question: Result<Question>,
    ask: impl FnOnce(Question) -> Asking,
) -> impl Stream<Item = Result<Streamed<T, Value>>> + Send + Unpin
where
    Asking: Future<Output = Result<Answer<T>>> + Send + 'static,
{
    let transcript = Transcript::default();
    let next_change = |mut text: Receiver<String>| async move { text.changed().await.map(|()| text) }.boxed();
    let mut changed = Some(next_change(transcript.watch()));
    let shape = question.as_ref().ok().map(|question| question.shape.clone());
    // The reply must go on arriving while the consumer is busy with a partial value.
    let asking = runtime::keep_running()
        .and(question)
        .map(|question| ask(Question { transcript: Some(transcript), ..question }));
    let mut answer = Some(async { asking?.await }.boxed());
    let (mut read_at, mut last) = (0, None);

    stream::poll_fn(move |context| {
        let Some(awaited) = &mut answer else { return Poll::Ready(None) };
        if let Poll::Ready(outcome) = awaited.poll_unpin(context) {
            answer = None;
            return Poll::Ready(Some(outcome.map(Streamed::Checked)));
        }
        while let Some(Poll::Ready(change)) = changed.as_mut().map(|changed| changed.poll_unpin(context)) {
            let mut partial = None;
            changed = change.ok().map(|mut text| {
                let length = text.borrow().len();
                if length < read_at.max(SHORT_REPLY_BYTES) || length >= read_at + read_at / GROWTH_DIVISOR {
                    // A copy, so that the network doesn't wait while it is read.
                    let so_far = text.borrow_and_update().clone();
                    (read_at, partial) =
                        (so_far.len(), shape.as_ref().and_then(|shape| shape.read_unfinished(&so_far)));
                }
                next_change(text)
            });
            if let Some(partial) = partial.filter(|partial| last.as_ref() != Some(partial)) {
                return Poll::Ready(Some(Ok(Streamed::Partial(last.insert(partial).clone()))));
            }
        }
        Poll::Pending
    })
}
