use serde_json::json;
use thinkfn_standin::{Reply, Script};

use crate::{Desk, finish, interrupt, printed, wait_until};

fn writing_then(last: (&str, serde_json::Value)) -> Desk {
    let write = |path| ("write", json!({"path": path, "content": "new\n"}));
    Desk::playing(Script::of([Reply::calls([write("src/a"), write("\u{1b}[2Jb")]), Reply::calls([last])]))
}

#[test]
fn a_run_prints_its_answer_and_can_be_shown_and_undone() {
    let desk = writing_then(("finish", json!({"value": true})));
    let (code, answer, steps) = desk.run(&["agent", "Work.", "--allow", "write:src/**", "--returns", "bool"]);
    assert_eq!((code, &*answer), (0, "true\n"));
    assert!(steps.starts_with("  1  write src/a\n  1  write \\u{1b}[2Jb: error: not permitted"), "{steps}");
    let id = steps.rsplit("thinkfn undo ").next().unwrap().trim_end_matches(['`', '\n']);
    assert_eq!(desk.run(&["diff", id]), printed("--- /dev/null\n+++ b/src/a\n@@ -0,0 +1 @@\n+new"));

    desk.write("src/a", "mine");
    let (code, _, refusal) = desk.run(&["undo"]);
    assert!(code == 1 && refusal.contains("later edits would be lost in src/a"), "{refusal}");
    desk.write("src/a", "new\n");
    assert_eq!(desk.run(&["undo", &id[id.len() - 4..]]), (0, "src/a\n".into(), "restored 1 file\n".into()));
    assert!(!desk.path("src").exists());
}

#[test]
fn ctrl_c_stops_the_command_and_says_what_was_changed() {
    let desk = writing_then(("run", json!({"command": "touch src/began; sleep 600"})));
    let agent = desk.command(&["agent", "Work.", "-q", "-a", "write:src/**", "-a", "shell"]).spawn().unwrap();
    wait_until(|| desk.path("src/began").exists());
    interrupt(&agent);
    let (code, _, said) = finish(agent);
    assert!(code == 130 && said.contains("changed src/a, src/began\n"), "{said}");
}

#[test]
fn a_bad_rule_or_folder_is_bad_usage() {
    let desk = Desk::answering(1);
    for mistake in [["--allow", "wrte"], ["--workdir", "absent"], ["--env", "ABSENT"], ["--max-steps", "0"]] {
        assert_eq!(desk.run(&[&["agent", "Work."], &mistake[..]].concat()).0, 2);
    }
    assert_eq!((desk.server.seen().count, desk.run(&["undo"]).0, desk.path(".thinkfn").exists()), (0, 1, false));
}
