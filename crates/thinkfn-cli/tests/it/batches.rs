use thinkfn_standin::{Reply, Script};

use crate::{Desk, echo, wait_until};

fn batch(backend: &str) -> Vec<&str> {
    vec!["map", "in.txt", "Number it.", "--returns", "int", "--output", "out.csv", "--batch", "--backend", backend]
}

#[test]
fn rows_that_were_invalid_or_expired_go_in_the_next_batch_at_half_price() {
    for (backend, cost) in [("anthropic", "$0.0030"), ("openai", "$0.0040"), ("openai-chat", "$0.0040")] {
        let desk = Desk::playing(Script {
            replies: [Reply::text("?"), Reply::status(504), Reply::status(529)].into(),
            ..echo()
        });
        let expected = desk.write_rows(19);
        let (exit, _, errors) = desk.run(&batch(backend));
        assert!(
            exit == 0 && errors.ends_with(&format!("19 rows answered; 22 requests, 1100 tokens, {cost}\n")),
            "{errors}"
        );
        assert_eq!((desk.read("out.csv"), desk.server.seen().batched, desk.server.seen().count), (expected, 22, 0));
    }
}

#[test]
fn a_row_that_fails_is_reported_and_asked_again_by_the_next_run() {
    let desk = Desk::playing(Script {
        when: vec![("row-1.".into(), Reply::text("?")), ("row-0.".into(), Reply::status(402))],
        ..echo()
    });
    let expected = desk.write_rows(3);
    assert_eq!((desk.run(&batch("anthropic")).0, desk.server.seen().batched), (1, 5));
    assert!(desk.read("out.csv").ends_with("row-2.,2,\n"));
    desk.server.play(echo());
    assert_eq!((desk.run(&batch("anthropic")).0, desk.server.seen().batched, desk.read("out.csv")), (0, 2, expected));
}

#[test]
fn a_batch_outlives_the_process_that_submitted_it() {
    for backend in ["anthropic", "openai"] {
        let desk = Desk::playing(Script { hold_batches: true, ..echo() });
        let expected = desk.write_rows(5);
        let mut child =
            desk.command(&batch(backend)).stderr(std::fs::File::create(desk.path("log")).unwrap()).spawn().unwrap();
        wait_until(|| desk.read("log").contains("Waiting for the batch"));
        child.kill().unwrap();
        child.wait().unwrap();
        desk.server.play(echo());
        assert!(desk.run(&batch(backend)[..7]).2.contains("run it again with --batch"));
        let changed = [batch(backend), vec!["--fresh", "--max-tokens", "999"]].concat();
        assert_eq!((desk.run(&changed).0, desk.read("out.csv"), desk.server.seen().batched), (0, expected, 0));
    }
}

#[test]
fn a_submission_that_may_have_arrived_is_left_to_a_person() {
    for (submitted, repeated) in [("msgbatch_0", 0), ("none", 5)] {
        let desk = Desk::playing(Script { lose_submissions: true, ..echo() });
        let expected = desk.write_rows(5);
        assert_eq!((desk.run(&batch("anthropic")).0, desk.server.seen().batched), (3, 5));
        desk.server.play(echo());
        assert_eq!(desk.run(&[batch("anthropic"), vec!["--submitted", "msgbatch_7"]].concat()).0, 3);
        let (exit, _, errors) = desk.run(&batch("anthropic"));
        assert!(exit == 3 && errors.contains("--submitted ID"), "{errors}");
        assert_eq!(desk.run(&[batch("anthropic"), vec!["--submitted", submitted]].concat()).0, 0);
        assert_eq!((desk.read("out.csv"), desk.server.seen().batched), (expected, repeated));
    }
}

#[test]
fn a_back_end_with_no_batch_api_says_so() {
    let desk = Desk::playing(echo());
    desk.write_rows(1);
    assert!(desk.run(&batch("ollama")).2.starts_with("error: the ollama back end has no batch API"));
}

#[test]
fn a_batch_whose_results_are_gone_is_submitted_again_only_when_a_person_says() {
    let desk = Desk::playing(Script { lose_results: true, ..echo() });
    let expected = desk.write_rows(5);
    let (exit, _, errors) = desk.run(&batch("anthropic"));
    assert!(exit == 3 && errors.contains("are gone") && errors.contains("--submitted none"), "{errors}");
    desk.server.play(echo());
    assert_eq!(desk.run(&[batch("anthropic"), vec!["--submitted", "none"]].concat()).0, 0);
    assert_eq!(desk.read("out.csv"), expected);
}

#[test]
fn every_answer_of_a_large_batch_is_kept_for_later_runs() {
    let desk = Desk::playing(Script { replies: [Reply::text("?")].into(), ..echo() });
    let expected = desk.write_rows(1300);
    assert_eq!((desk.run(&batch("anthropic")).0, desk.server.seen().batched), (0, 1301));
    std::fs::remove_file(desk.path("out.csv")).unwrap();
    let (exit, _, errors) = desk.run(&[&batch("anthropic")[..7], &["--backend", "anthropic"]].concat());
    assert!(exit == 0 && errors.contains("1300 of them by earlier runs"), "{errors}");
    assert_eq!((desk.read("out.csv"), desk.server.seen().count), (expected, 0));
}

#[test]
fn a_job_that_finishes_leaves_the_results_of_another() {
    let desk = Desk::playing(Script { replies: [Reply::text("?")].into(), lose_submissions: true, ..echo() });
    let expected = desk.write_rows(5);
    let submitted = |id| desk.run(&[batch("anthropic"), vec!["--submitted", id]].concat()).0;
    // The first batch is collected, and the job stops at the second, which asks one row again.
    assert_eq!((desk.run(&batch("anthropic")).0, submitted("msgbatch_0"), desk.server.seen().batched), (3, 3, 6));
    desk.server.play(echo());
    assert_eq!(desk.run(&["map", "in.txt", "Give its number.", "--returns", "int", "--batch"]).0, 0);
    desk.server.play(echo());
    assert_eq!((submitted("msgbatch_1"), desk.read("out.csv"), desk.server.seen().batched), (0, expected, 0));
}
