use std::time::Duration;

use thinkfn_core::retry::{MAX_TOTAL_WAIT, Retries};
use thinkfn_core::{Error, ErrorKind, Price, Tokens};

fn waits(error: &Error, limit: Option<u32>) -> Vec<Duration> {
    let mut retries = Retries::new(limit, false);
    std::iter::from_fn(|| retries.after(error, 0.0)).collect()
}

#[test]
fn each_kind_of_failure_gets_its_own_patience() {
    let lost = Error::new(ErrorKind::Transient, "");
    assert_eq!(waits(&lost, None), [200, 400].map(Duration::from_millis));
    assert_eq!(waits(&lost.clone().with_status(529), None).len(), 8);
    assert_eq!(waits(&lost.clone().with_status(529), Some(1)).len(), 1);
    assert_eq!(waits(&Error::new(ErrorKind::Auth, "").with_status(401), None), []);

    let limited = |seconds| lost.clone().with_status(429).with_retry_after(Some(Duration::from_secs(seconds)));
    assert_eq!(waits(&limited(10), None), [Duration::from_secs(10); 30]);
    assert_eq!(waits(&limited(MAX_TOTAL_WAIT.as_secs() + 1), None), []);
}

#[test]
fn list_prices_cover_snapshots_caching_and_long_prompts() {
    let cost = |model, input| {
        let tokens = Tokens { input, cache_read: 20_000, cache_write: 10_000, output: 1000 };
        Price::listed(model, input).map(|price| (price.cost(tokens) * 1e6).round())
    };
    assert_eq!(cost("claude-haiku-4-5-20251001", 100_000), Some(70_000.0 + 2000.0 + 12_500.0 + 5000.0));
    assert_eq!(cost("gpt-5.5", 300_000), Some(2_700_000.0 + 20_000.0 + 100_000.0 + 45_000.0));
    assert_eq!(cost("gpt-5.5-pro", 100_000), None);
}
