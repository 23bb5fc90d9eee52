use serde_json::json;
use thinkfn_standin::{Reply, Script};

use crate::{Desk, KEY, finish, interrupt, printed, wait_until};

#[test]
fn strings_are_printed_bare_and_the_rest_as_json() {
    let answer = |value, options: &[&str]| Desk::answering(value).run(&[&["call", "Answer."], options].concat());
    assert_eq!(answer(json!("Two\nlines"), &[]), printed("Two\nlines"));
    assert_eq!(answer(json!("Bug"), &["--returns", "bug|billing"]), printed("bug"));
    assert_eq!(answer(json!("Bug"), &["--returns", "bug|billing", "--json"]), printed("\"bug\""));
    assert_eq!(answer(json!(-2), &["--returns", "-5..5"]), printed("-2"));
    assert_eq!(
        answer(json!({"name": "a", "due": "2027-01-02"}), &["-r", "{name: str, due: date}"]),
        printed(r#"{"name":"a","due":"2027-01-02"}"#)
    );
}

#[test]
fn inputs_come_from_arguments_files_and_a_pipe() {
    let desk = Desk::answering(true);
    desk.write("utf16.txt", b"\xff\xfec\0a\0f\0\xe9\0");
    desk.write("windows.txt", b"Le caf\xe9 co\xfbte 3 \x80 \xe0 Gen\xe8ve");
    desk.write("schema.json", "\u{feff}{\"type\": \"boolean\"}");
    let arguments = [
        "call",
        "Answer.",
        "-r",
        "@schema.json",
        "-i",
        "a=x=y",
        "-i",
        "b=@utf16.txt",
        "-i",
        "c=@windows.txt",
        "-i",
        "d=@@me",
    ];
    assert_eq!(desk.pipe("piped", &arguments), printed("true"));
    for (name, text) in
        [("a", "x=y"), ("b", "café"), ("c", "Le café coûte 3 € à Genève"), ("d", "@me"), ("stdin", "piped")]
    {
        assert!(
            desk.last_prompt().contains(&format!("<input name=\"{name}\">\n{text}\n</input>")),
            "{}",
            desk.last_prompt()
        );
    }
}

#[test]
fn mistakes_are_explained_before_anything_is_sent() {
    let desk = Desk::answering(4);
    desk.write("data.bin", [0, 159, 146, 150]);
    for (options, code, message) in [
        (
            ["--returns", "integr"],
            2,
            "error: `integr` is not a type: there is no type called `integr`\nhint: write a type such as",
        ),
        (["--input", "text"], 2, "error: the input \"text\" has no name\nhint: write --input NAME=TEXT"),
        (
            ["--backend", "antropic"],
            2,
            "error: there is no back end called \"antropic\"\nhint: choose one of anthropic,",
        ),
        (["--timeout", "0"], 2, "error: `timeout` must be a number of seconds above 0"),
        (["--input", "a=@missing.txt"], 1, "error: couldn't read missing.txt: No such file"),
        (["--input", "a=@data.bin"], 1, "error: couldn't read data.bin: it is not text"),
        (["--input", "a=@/dev/zero"], 1, "error: couldn't send /dev/zero: it is larger than the limit of 32 MiB"),
    ] {
        let (exit, output, errors) = desk.run(&[&["call", "Answer."], &options[..]].concat());
        assert_eq!((exit, &*output), (code, ""), "{errors}");
        assert!(errors.starts_with(message), "{errors}");
    }
    assert_eq!(desk.server.seen().count, 0);
}

#[test]
fn a_failure_prints_no_value_and_no_control_codes() {
    let desk = Desk::playing(Script::always(Reply::text("\u{1b}]0;owned\u{7}")));
    let (exit, output, errors) = desk.run(&["call", "Answer.", "--returns", "int"]);
    assert_eq!((exit, &*output), (1, ""));
    assert!(
        errors.starts_with("error: the call got no valid answer in 3 replies") && !errors.contains('\u{1b}'),
        "{errors}"
    );
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let desk = Desk::playing(Script::always(Reply { delay_ms: 100, ..Reply::text("hello") }));
    let mut child = desk.command(&["call", "Answer."]).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(finish(child), (0, String::new(), String::new()));
}

#[test]
fn ctrl_c_exits_with_130_and_is_traced() {
    let desk = Desk::playing(Script::always(Reply { delay_ms: 600_000, ..Reply::default() }));
    let child = desk.command(&["call", "Answer.", "--trace", "trace.jsonl"]).spawn().unwrap();
    wait_until(|| desk.server.seen().in_flight == 1);
    interrupt(&child);
    assert_eq!(finish(child), (130, String::new(), String::new()));
    assert!(desk.read("trace.jsonl").contains("the call was cancelled"));
}

#[test]
fn a_pdf_goes_as_an_attachment() {
    let desk = Desk::answering("ok");
    desk.write("scan.pdf", "%PDF-1.4");
    assert_eq!(desk.run(&["call", "Read it.", "-i", "scan=@scan.pdf"]), printed("ok"));
    assert_eq!(desk.server.seen().requests[0].body["messages"][0]["content"][1]["source"]["data"], "JVBERi0xLjQ=");
}

#[test]
fn the_cache_is_shared_by_many_processes_and_can_be_listed_and_cleared() {
    let desk = Desk::answering(4);
    assert!(desk.run(&["cache", "list"]).1.starts_with("0 entries (0 B) in ") && !desk.path(".thinkfn").exists());
    for _ in 0..2 {
        let start =
            |number| desk.command(&["call", &format!("Question {number}."), "-r", "int", "--cache"]).spawn().unwrap();
        (0..16).map(start).collect::<Vec<_>>().into_iter().for_each(|child| assert_eq!(finish(child), printed("4")));
    }
    assert_eq!(desk.server.seen().count, 16);
    assert!(
        desk.run(&["cache", "list"])
            .1
            .starts_with("FUNCTION              ENTRIES  SIZE   NEWEST\n(calls with no name)  16       272 B  20")
    );
    assert!(desk.run(&["cache", "clear", "--older-than", "1h"]).1.starts_with("Removed 0 entries"));
    assert!(desk.run(&["cache", "clear", "--function", "other"]).1.starts_with("Removed 0 entries"));
    assert!(desk.run(&["cache", "clear", "--dry-run"]).1.starts_with("Would remove 16 entries"));
    assert!(desk.run(&["cache", "clear"]).1.starts_with("Removed 16 entries"));
    assert_eq!(desk.run(&["cache", "list", "--json"]), printed("[]"));
}

#[test]
fn completions_cover_the_commands() {
    let (exit, script, _) = Desk::answering(4).run(&["completions", "bash"]);
    assert!(exit == 0 && script.contains("--returns") && script.contains("doctor"));
}

/// `scripts/test` fetches the model, or else skips this by name.
#[test]
fn real_llama_cpp_gives_a_checked_value() {
    let model = std::env::var("TEST_GGUF").expect("TEST_GGUF names a model file; scripts/test sets it");
    let desk = Desk::answering(4);
    let mut command =
        desk.command(&["call", "Extract the person's name and age.", "-i", "text=Alice is 30 years old."]);
    command.args([
        "--returns",
        "{name: str, age: 1..255}",
        "--backend",
        "local",
        "--model",
        &model,
        "--max-tokens",
        "48",
    ]);
    let ran = finish(command.env("PATH", std::env::var("PATH").unwrap()).spawn().unwrap());
    assert_eq!(ran, printed(r#"{"name":"Alice","age":30}"#));
}

#[test]
fn the_next_model_takes_over() {
    let desk =
        Desk::playing(Script { when: vec![("cheap".into(), Reply::text("?"))], ..Script::always(Reply::value(4)) });
    assert_eq!(desk.run(&["call", "Rate it.", "--returns", "int", "--model", "cheap,dear"]), printed("4"));
    let asked: Vec<_> =
        desk.server.seen().requests.into_iter().map(|mut request| request.body["model"].take()).collect();
    assert_eq!(asked, ["cheap", "cheap", "cheap", "dear"]);
}

#[test]
fn jev_answers_a_closed_question() {
    let raw = Some(r#"{"answers": {"answer": {"noul": 0.75}}}"#.into());
    let desk = Desk::playing(Script::always(Reply { raw, ..Reply::default() }));
    let mut command = desk.command(&["call", "Is it spam?", "--returns", "bool", "--backend", "jev"]);
    let child = command.env("JEV_API_KEY", KEY).env("JEV_API_BASE", desk.server.url()).spawn().unwrap();
    assert_eq!(finish(child), printed("true"));
}

#[test]
fn a_path_in_a_setting_may_start_at_home() {
    let desk = Desk::answering(4);
    assert_eq!(desk.run(&["call", "Rate it.", "--returns", "int", "--trace", "~/trace.jsonl"]), printed("4"));
    assert!(desk.read("trace.jsonl").contains(r#""value":4"#));
}
