//! The cache, durable jobs, recordings and the fake model.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use thinkfn::testing::FakeModel;
use thinkfn::{Call, ErrorKind, Record, Scope, Settings, Source, cache};
use thinkfn_standin::{Reply, Script};

use crate::maps::echo;
use crate::{Model, isolated};

/// Give the row's number.
#[thinkfn::function(cache)]
fn number(row: &str) -> Call<u32>;

fn stored(script: Script) -> (Model, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Model::playing(script).with(Settings::new().cache_dir(folder.path().join("state"))), folder)
}

fn counting() -> Script {
    Script::of((1..100).map(Reply::value))
}

impl Model {
    fn job(&self, name: &str) -> Scope {
        Scope::current().with_client(self.client.clone()).durable(name).unwrap()
    }

    fn cached(&self, row: &str) -> Call<u32> {
        number(row).client(&self.client)
    }
}

#[tokio::test]
async fn a_hit_needs_the_same_call_to_the_same_model_at_the_same_address() {
    let (model, folder) = stored(counting());
    assert_eq!(model.cached("a").await.unwrap(), 1);
    let hit = model.cached("a").max_tokens(99).answer().await.unwrap();
    assert_eq!(
        (hit.value, hit.source, hit.usage.requests, hit.model.as_deref()),
        (1, Source::Cache, 0, Some("claude-opus-5-5"))
    );
    let others = [
        model.cached("b"),
        model.cached("a").model("m"),
        model.cached("a").system("Be brief."),
        model.cached("a").cache(false),
    ];
    assert_eq!(others.map(|call| call.blocking().unwrap()), [2, 3, 4, 5]);

    let elsewhere = Model::saying(&["9"]).with(Settings::new().cache_dir(folder.path().join("state")));
    assert_eq!(elsewhere.cached("a").await.unwrap(), 9);
}

#[test]
fn a_hit_is_checked_again_and_can_expire() {
    let (model, _folder) = stored(counting());
    assert_eq!(model.cached("a").blocking().unwrap(), 1);
    assert_eq!(model.cached("a").ensure(|number| *number > 1).blocking().unwrap(), 2);
    assert_eq!(model.cached("a").cache_ttl(Duration::from_secs(600)).blocking().unwrap(), 2);
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(model.cached("a").cache_ttl(Duration::from_millis(10)).blocking().unwrap(), 3);
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(model.cached("a").blocking().unwrap(), 4);
}

#[tokio::test]
async fn identical_calls_in_flight_share_one_request_even_if_the_first_is_dropped() {
    let (model, _folder) = stored(echo(300));
    let answers = thinkfn::map(|_| model.cached("row-7").answer(), 0..16).workers(16).await.unwrap();
    assert_eq!(
        (answers.iter().map(|answer| answer.usage.requests).sum::<u64>(), answers[15].value, model.requests()),
        (1, 7, 1)
    );

    let impatient = tokio::time::timeout(Duration::from_millis(100), model.cached("row-8").into_future());
    let (dropped, patient) = tokio::join!(impatient, model.cached("row-8"));
    assert_eq!((dropped.is_err(), patient.unwrap(), model.requests()), (true, 8, 2));
}

#[test]
fn the_store_is_private_holds_no_inputs_and_hides_from_git() {
    let (model, folder) = stored(counting());
    model.ask::<u8>().blocking().unwrap();
    let state = folder.path().join("state");
    assert!(!state.exists());
    model.job("job").enter(|| model.cached("a secret input").blocking()).unwrap();
    let mode = |name: &str| state.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("store.sqlite"), mode("store.sqlite-wal")], [0o700, 0o600, 0o600]);
    assert_eq!(std::fs::read_to_string(state.join(".gitignore")).unwrap(), "*\n");
    let grep = std::process::Command::new("grep").args(["-rq", "secret"]).arg(&state).status().unwrap();
    assert_eq!(grep.code(), Some(1));
}

#[test]
fn a_damaged_store_costs_the_cache_a_miss_but_stops_a_durable_job() {
    let (mut model, folder) = stored(counting());
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let noted = warnings.clone();
    model.client = model.client.on_warning(move |warning| noted.lock().unwrap().push(warning.to_owned()));
    std::fs::create_dir(folder.path().join("state")).unwrap();
    std::fs::write(folder.path().join("state/store.sqlite"), "garbage".repeat(1000)).unwrap();
    assert_eq!([model.cached("a").blocking().unwrap(), model.cached("a").blocking().unwrap()], [1, 2]);
    assert_eq!(warnings.lock().unwrap().len(), 1);
    assert_eq!(Scope::current().with_client(model.client).durable("job").err().unwrap().kind(), ErrorKind::Store);
}

#[test]
fn the_cache_can_be_listed_and_cleared_by_function() {
    let (model, _folder) = stored(counting());
    for call in [model.cached("a"), model.cached("b"), model.ask().cache(true)] {
        call.blocking().unwrap();
    }
    let all = cache::of(&model.client).unwrap();
    let summary =
        |groups: Vec<cache::Group>| groups.into_iter().map(|group| (group.function, group.entries)).collect::<Vec<_>>();
    assert_eq!(summary(all.groups().unwrap()), [(Some("number".into()), 2), (None, 1)]);
    assert_eq!(all.clone().older_than(Duration::from_secs(60)).clear().unwrap(), []);
    assert_eq!(summary(all.clone().function("it::memory::number").clear().unwrap()), [(Some("number".into()), 2)]);
    assert_eq!(summary(all.groups().unwrap()), [(None, 1)]);
}

#[tokio::test]
async fn a_durable_job_asks_only_for_what_it_lacks_in_any_order() {
    let (model, _folder) = stored(Script { when: vec![("row-3.".into(), Reply::status(400))], ..echo(0) });
    assert_eq!(model.job("job").run(thinkfn::map(|row| model.row(row), 0..20)).await.unwrap_err().errors.len(), 1);

    model.server.play(echo(0));
    let backwards =
        model.job("job").enter(|| thinkfn::map_blocking(|row| model.row(row).blocking(), (0..22).rev(), None));
    assert_eq!((backwards.unwrap(), model.requests()), (Vec::from_iter((0..22).rev()), 3));

    model.job("another").run(model.row(0)).await.unwrap();
    Scope::current().with_client(model.client.clone()).durable_afresh("job").unwrap().run(model.row(0)).await.unwrap();
    assert_eq!(model.requests(), 5);
}

#[test]
fn a_job_that_samples_gets_each_of_its_answers_back_once() {
    let (model, _folder) = stored(counting());
    let sample = |times| {
        model.job("job").enter(|| (0..times).map(|_| model.ask::<u8>().blocking().unwrap()).collect::<Vec<_>>())
    };
    assert_eq!([sample(2), sample(3), sample(1)], [vec![1, 2], vec![1, 2, 3], vec![1]]);
    assert_eq!(model.job("job").enter(|| model.ask::<u8>().ensure(|number| *number > 2).blocking()).unwrap(), 3);
    assert_eq!(model.requests(), 3);
}

#[test]
fn recordings_replay_with_no_back_end_and_say_how_to_record_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let recordings = || Settings::new().recordings(folder.path());
    let model = Model::playing(counting()).with(recordings().record(Record::Missing));
    assert_eq!([0, 0, 1].map(|row| model.row(row).blocking().unwrap()), [1, 1, 2]);

    let offline = isolated(recordings());
    assert_eq!(model.row(1).client(&offline).blocking().unwrap(), 2);
    for lacking in [model.row(2), model.row(1).ensure(|number| *number > 5)] {
        let error = lacking.client(&offline).blocking().unwrap_err();
        assert_eq!(
            (error.kind(), error.hint()),
            (ErrorKind::NotRecorded, Some("run it once with THINKFN_RECORD=missing"))
        );
    }
    assert_eq!(model.with(Settings::new().record(Record::All)).row(0).blocking().unwrap(), 3);
    assert_eq!(
        thinkfn::call::<u8>("Answer.")
            .client(&isolated(Settings::new().record(Record::All)))
            .blocking()
            .unwrap_err()
            .kind(),
        ErrorKind::Config
    );
}

#[test]
fn a_fake_model_answers_by_name_then_in_order_and_bypasses_the_cache() {
    let fake = FakeModel::new();
    fake.reply(1).reply_to("number", 2).reply_with(|request| request.attempt + 10);
    assert_eq!([(); 3].map(|()| fake.scope().enter(|| number("a").backend("openai").blocking().unwrap())), [2, 1, 11]);
    assert_eq!(fake.requests()[2].question.inputs, [("row".to_owned(), "a".into())]);
    assert!(number("a").client(&FakeModel::new().client()).blocking().unwrap_err().message().contains("no reply left"));
}
