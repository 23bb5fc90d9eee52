use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use thinkfn_standin::{Reply, Script};

use crate::{Desk, echo, finish, interrupt, wait_until};

const MAP: [&str; 7] = ["map", "in.txt", "Number it.", "--returns", "int", "--output", "out.csv"];

#[test]
fn cells_stay_as_typed_and_a_record_gets_a_column_for_each_field() {
    let desk = Desk::answering(json!({"name": "=cmd|' /C calc'!A0", "change": -5, "tags": ["a"]}));
    desk.write("in.csv", "id,name,error\n007, Ann ,+44 20\n1e3,\"B, \"\"b\"\"\",\n");
    let (exit, output, errors) =
        desk.run(&["map", "in.csv", "Read it.", "-c", "NAME", "-r", "{name: str, change: int, tags: list[str]}"]);
    assert_eq!((exit, &*errors), (0, "2 rows answered; 2 requests, 110 tokens, $0.0006\n"));
    assert_eq!(
        output,
        "id,name,error,result_name,change,tags,result_error\n\
         007, Ann ,+44 20,'=cmd|' /C calc'!A0,-5,\"[\"\"a\"\"]\",\n\
         1e3,\"B, \"\"b\"\"\",,'=cmd|' /C calc'!A0,-5,\"[\"\"a\"\"]\",\n"
    );
    let prompts = serde_json::to_string(&desk.server.seen().requests).unwrap();
    assert!(prompts.contains(r#"<input name=\"name\">\nAnn\n"#) && !prompts.contains("007\\n"));
}

#[test]
fn json_lines_keep_their_types_and_never_become_formulas() {
    let desk = Desk::answering(true);
    desk.write(
        "in.jsonl",
        "{\"n\": 1.10, \"big\": 123456789012345678901234567890}\n\n{\"@note\": \"=1+1\", \"n\": null}\n{}\n",
    );
    let map = ["map", "in.jsonl", "Judge it.", "--returns", "bool"];
    assert_eq!(
        desk.run(&map).1,
        "{\"n\":1.10,\"big\":123456789012345678901234567890,\"result\":true,\"error\":null}\n\
         {\"n\":null,\"@note\":\"=1+1\",\"result\":true,\"error\":null}\n\
         {\"result\":null,\"error\":\"not asked, because there is nothing to send\"}\n"
    );
    desk.run(&[&map[..], &["--output", "out.tsv"]].concat());
    assert!(
        desk.read("out.tsv").starts_with(
            "n\tbig\t'@note\tresult\terror\n1.10\t123456789012345678901234567890\t\ttrue\t\n\t\t'=1+1\ttrue"
        )
    );
    assert_eq!(desk.server.seen().count, 2);
    assert_eq!(desk.pipe("@me\n", &["map", "-", "Judge it.", "-r", "bool"]).1, "text,result,error\n'@me,true,\n");
}

#[test]
fn failed_rows_are_marked_and_only_they_are_asked_again() {
    let desk = Desk::playing(Script { when: vec![("row-2.".into(), Reply::text("=?"))], ..echo() });
    let expected = desk.write_rows(4);
    let (exit, _, errors) = desk.run(&MAP);
    assert!(
        exit == 1
            && errors.starts_with("3 rows answered, 1 without an answer; 6 requests")
            && errors.contains("error: line 3: "),
        "{errors}"
    );
    assert!(desk.read("out.csv").contains("row-1.,1,\nrow-2.,,\"the call got no valid answer"));

    desk.server.play(echo());
    std::fs::set_permissions(desk.path("out.csv"), std::fs::Permissions::from_mode(0o600)).unwrap();
    assert!(desk.run(&MAP).2.starts_with("4 rows answered, 3 of them by earlier runs; 1 request"));
    assert_eq!(
        (desk.read("out.csv"), desk.path("out.csv").metadata().unwrap().permissions().mode() & 0o777),
        (expected, 0o600)
    );
    assert!(desk.run(&[&MAP[..], &["--fresh"]].concat()).2.starts_with("4 rows answered; 4 requests"));
}

#[test]
fn after_a_kill_only_the_requests_in_flight_are_repeated() {
    let slow = Reply { number_after: Some("row-".into()), delay_ms: 2, ..Reply::default() };
    let desk = Desk::playing(Script { forget: true, ..Script::always(slow) });
    let (expected, map) = (desk.write_rows(5000), [&MAP[..], &["--workers", "16"]].concat());
    let mut child = desk.command(&map).spawn().unwrap();
    wait_until(|| desk.server.seen().count >= 2500);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!desk.path("out.csv").exists());

    assert_eq!(desk.run(&map).0, 0);
    assert_eq!(desk.read("out.csv"), expected);
    assert!((5000..=5016).contains(&desk.server.seen().count), "{}", desk.server.seen().count);
    assert!(!desk.path(".out.csv.unfinished").exists());
}

#[test]
fn a_budget_stops_the_run_and_keeps_every_answer_that_is_paid_for() {
    let desk = Desk::playing(echo());
    desk.write("in.txt", "row-99.\n");
    desk.run(&MAP);
    let expected = desk.write_rows(100);
    let (exit, _, errors) = desk.run(&[&MAP[..], &["--budget", "550tokens"]].concat());
    assert!(
        exit == 1
            && errors.starts_with("11 rows answered, 1 of them by earlier runs, 89 without an answer; 10 requests"),
        "{errors}"
    );
    assert!(desk.read("out.csv").ends_with("row-98.,,\"not asked, because the run stopped early\"\nrow-99.,99,\n"));
    assert_eq!(
        (desk.run(&[&MAP[..], &["--budget", "$1"]].concat()).0, desk.read("out.csv"), desk.server.seen().count),
        (0, expected, 100)
    );
}

#[test]
fn an_earlier_output_survives_a_bad_key_ctrl_c_and_a_second_run() {
    let desk = Desk::playing(Script::always(Reply::status(401)));
    desk.write_rows(1000);
    desk.write("out.csv", "earlier");
    let (exit, _, errors) = desk.run(&MAP);
    assert!(exit == 1 && errors.contains("HTTP 401") && desk.server.seen().count <= 8, "{errors}");

    desk.server.play(Script::always(Reply { delay_ms: 600_000, ..Reply::default() }));
    let child = desk.command(&MAP).spawn().unwrap();
    wait_until(|| desk.server.seen().in_flight == 8);
    assert!(desk.run(&MAP).2.contains("another run is writing it"));
    interrupt(&child);
    assert_eq!(
        (finish(child).0, desk.read("out.csv"), desk.path(".out.csv.unfinished").exists()),
        (130, "earlier".into(), false)
    );
}

#[test]
fn ctrl_c_works_while_nobody_reads_the_output() {
    let desk = Desk::answering("x".repeat(100_000));
    desk.write_rows(3);
    let mut child = desk.command(&["map", "in.txt", "Answer."]).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    interrupt(&child);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn the_output_never_replaces_the_input() {
    let desk = Desk::answering("ok");
    desk.write("in.csv", "text\nhello\n");
    std::os::unix::fs::symlink("in.csv", desk.path("link.csv")).unwrap();
    for output in ["./in.csv", "link.csv", "out.xlsx", "missing/out.csv"] {
        assert_eq!(desk.run(&["map", "in.csv", "Answer.", "--output", output]).0, 2, "{output}");
    }
    assert_eq!((desk.read("in.csv"), desk.server.seen().count), ("text\nhello\n".into(), 0));
}

#[test]
fn a_run_in_which_every_row_fails_leaves_an_earlier_output() {
    let desk = Desk::playing(Script::always(Reply::status(400)));
    desk.write_rows(3);
    desk.write("out.csv", "earlier");
    let (exit, _, errors) = desk.run(&MAP);
    assert_eq!((exit, &*desk.read("out.csv"), errors.contains("out.csv is left as it was")), (1, "earlier", true));
}
