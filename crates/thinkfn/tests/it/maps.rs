use futures_util::StreamExt;
use thinkfn::{Call, ErrorKind};
use thinkfn_standin::{Reply, Script};

use crate::Model;

/// Answers each `row-N` with N.
pub(crate) fn echo(delay_ms: u64) -> Script {
    Script::always(Reply { number_after: Some("row-".into()), delay_ms, ..Reply::default() })
}

impl Model {
    pub(crate) fn row(&self, number: u32) -> Call<u32> {
        self.ask().input("row", &format!("row-{number}."))
    }
}

#[test]
fn results_keep_their_order_and_workers_is_a_ceiling() {
    let slow_first = ("row-0.".to_owned(), Reply { delay_ms: 300, ..Reply::value(0) });
    let model = Model::playing(Script { when: vec![slow_first], ..echo(50) });
    assert_eq!(thinkfn::map(|row| model.row(row), 0..60).workers(12).blocking().unwrap(), Vec::from_iter(0..60));
    assert_eq!(model.server.seen().peak, 12);
}

#[test]
fn a_blocking_function_gets_threads() {
    let model = Model::playing(echo(200));
    assert_eq!(thinkfn::map_blocking(|row| model.row(row).blocking(), 0..6, Some(3)).unwrap(), Vec::from_iter(0..6));
    assert_eq!(model.server.seen().peak, 3);
}

#[tokio::test]
async fn a_failed_item_does_not_stop_the_others() {
    let model = Model::playing(Script { when: vec![("row-2.".into(), Reply::status(403))], ..echo(0) });
    let failed = thinkfn::map(|row| model.row(row), 0..4).workers(1).await.unwrap_err();
    assert_eq!(failed.results, [Some(0), Some(1), None, Some(3)]);
    assert_eq!(failed.errors.iter().map(|(at, error)| (*at, error.kind())).collect::<Vec<_>>(), [(2, ErrorKind::Auth)]);
    assert!(failed.to_string().starts_with("1 of 4 items failed; the first is at position 2"));
}

#[test]
fn an_error_that_dooms_every_item_stops_the_map() {
    let model = Model::playing(Script::always(Reply::status(401)));
    let failed = thinkfn::map(|row| model.row(row), 0..1000).blocking().unwrap_err();
    assert_eq!((failed.cause().unwrap().kind(), failed.errors.len()), (ErrorKind::Auth, 1000));
    assert!(model.requests() <= 8);

    model.server.play(Script::always(Reply::status(503)));
    let failed = thinkfn::map(|row| model.row(row).transport_retries(0), 0..1000).blocking().unwrap_err();
    assert_eq!(failed.stopped_by.unwrap().kind(), ErrorKind::Transient);
    assert!(model.requests() < 100);
}

#[test]
fn five_thousand_rows_survive_one_failure_in_ten() {
    let model = Model::playing(Script { overloaded: 0.1, forget: true, ..echo(0) });
    assert_eq!(thinkfn::map(|row| model.row(row), 0..5000).blocking().unwrap(), Vec::from_iter(0..5000));
    assert!(model.requests() > 5400);
}

#[test]
fn a_default_map_finds_the_providers_limit_with_few_refusals() {
    let model = Model::playing(Script { at_once: Some(24), ..echo(100) });
    assert_eq!(thinkfn::map(|row| model.row(row), 0..600).blocking().unwrap().len(), 600);
    let seen = model.server.seen();
    assert_eq!(seen.peak, 24);
    assert!(seen.refused * 10 < seen.count, "{} of {} were refused", seen.refused, seen.count);
}

#[test]
fn a_limit_on_the_rate_is_waited_out() {
    let model = Model::playing(Script { per_second: Some(40), ..echo(0) });
    assert_eq!(thinkfn::map(|row| model.row(row), 0..160).workers(8).blocking().unwrap().len(), 160);
    assert!(model.server.seen().refused < 30, "{} were refused", model.server.seen().refused);
}

#[tokio::test]
async fn a_lazy_map_takes_only_what_it_needs_and_its_consumer_may_make_calls() {
    let model = Model::playing(Script { at_once: Some(2), ..echo(20) });
    let mut results = thinkfn::map(|row| model.row(row), 0..).workers(4).stream();
    for row in 0..5 {
        assert_eq!(results.next().await.unwrap().unwrap(), row);
        assert_eq!(model.row(99).await.unwrap(), 99);
    }
}

#[tokio::test]
async fn separate_calls_are_held_back_only_after_any_is_refused() {
    let model = Model::playing(echo(1000));
    let all_at_once = || futures_util::future::try_join_all((0..40).map(|row| model.row(row).into_future()));
    all_at_once().await.unwrap();
    assert_eq!(model.server.seen().peak, 40);

    model.server.play(Script { at_once: Some(4), ..echo(50) });
    all_at_once().await.unwrap();
    let refused = model.server.seen().refused;
    all_at_once().await.unwrap();
    let more = model.server.seen().refused - refused;
    assert!(refused > 0 && more < 15, "{refused} were refused at first, and {more} later");
}
