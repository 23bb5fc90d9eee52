use serde_json::{Value, json};

use crate::Desk;

/// Events of every kind, over twelve seconds. The last call and the last run are still going on.
fn events() -> String {
    let mut events: Vec<(f64, u32, &str, Value)> = vec![(0.0, 900, "map.start", json!({"total": 40}))];
    for number in 0..24_u32 {
        let (began, seconds) = (f64::from(number) * 0.3, 0.4 + f64::from(number * 7 % 10) * 0.1);
        let (function, is_rejected) = (if number % 4 == 0 { "summary" } else { "urgency" }, number % 11 == 10);
        let inputs = json!({"ticket": format!("I was charged {number} times.")});
        events.push((
            began,
            number,
            "call.start",
            json!({"function": function, "backend": "anthropic", "model": "small", "inputs": inputs}),
        ));
        let rejected = json!({"n": 1, "seconds": 0.2, "ok": false, "reply": "\u{1b}[2Jquite urgent", "problem": "expected an integer"});
        events.extend(is_rejected.then_some((began + 0.2, number, "call.attempt", rejected)));
        let (attempts, is_ok) = (1 + u32::from(is_rejected), number != 21);
        events.push((
            began + seconds,
            number,
            "call.attempt",
            json!({"n": attempts, "seconds": seconds - 0.2, "ok": true, "reply": "4"}),
        ));
        let ended = json!({
            "ok": is_ok, "attempts": attempts, "seconds": seconds, "value": "4", "error": "the model declined",
            "input_tokens": 500, "output_tokens": 10, "usd": 0.002,
        });
        events.push((began + seconds, number, "call.end", ended));
    }
    let step = |number: u32, tool: &str, target: &str, result: &str| json!({"n": number, "tool": tool, "target": target, "result": result, "seconds": 0.5});
    let reply =
        json!({"n": 1, "seconds": 1.0, "backend": "anthropic", "model": "large", "input_tokens": 4000, "usd": 0.02});
    events.extend([
        (1.0, 100, "agent.start", json!({"agent": "reviewer", "task": "review"})),
        (2.0, 100, "agent.reply", reply.clone()),
        (2.5, 100, "agent.step", step(1, "search", "TODO", "(no matches)")),
        (3.0, 100, "agent.end", json!({"ok": true, "steps": 2, "seconds": 2.0, "value": "[]"})),
        (8.0, 101, "agent.start", json!({"agent": "fixer", "task": "fix_tests"})),
        (9.0, 101, "agent.reply", reply),
        (9.5, 101, "agent.step", step(1, "write", "tests/a.py", "error: not permitted: no rule allows it")),
        (10.0, 101, "agent.tool", step(2, "run", "pytest -q", "")),
        (10.0, 900, "map.progress", json!({"done": 24, "failed": 1})),
        (10.5, 0, "crew.phase", json!({"run": "gh-7", "state": "working"})),
        (10.5, 0, "crew.task", json!({"run": "gh-7", "task": "t1", "title": "Add the flag", "state": "merged"})),
        (10.5, 0, "crew.task", json!({"run": "gh-7", "task": "t2", "title": "Document it", "state": "running"})),
        (12.0, 50, "call.start", json!({"function": "urgency", "inputs": {"ticket": "Nobody can log in."}})),
    ]);
    events.sort_by(|one, other| one.0.total_cmp(&other.0));
    let line = |(time, id, event, fields): &(f64, u32, &str, Value)| {
        format!(
            "{{\"v\":1,\"event\":\"{event}\",\"t\":{},\"pid\":1,\"id\":{id},{}\n",
            1e9 + time,
            &fields.to_string()[1..]
        )
    };
    events.iter().map(line).collect()
}

fn replay(events: &str, options: &[&str]) -> String {
    let desk = Desk::answering(1);
    desk.write("events.jsonl", events);
    let (code, shown, errors) = desk.run(&[&["watch", "--replay", "events.jsonl"], options].concat());
    assert_eq!((code, &*errors), (0, ""));
    shown
}

#[test]
fn each_screen_at_the_smallest_size() {
    insta::assert_snapshot!(replay(&events(), &["--dump-screens", "80x24"]));
}

#[test]
fn each_screen_on_a_wide_terminal_part_way_through() {
    insta::assert_snapshot!(replay(&events(), &["--dump-screens", "130x20", "--at", "3.5"]));
}

#[test]
fn the_output_screen_shows_what_the_program_printed() {
    let script = r"printf 'one\n\033[31mtwo\033[0m\n10%%\r90%%\n\007'";
    let (_, shown, _) = Desk::answering(1).run(&["watch", "--dump-screens", "80x10", "--", "/bin/sh", "-c", script]);
    let screen = shown.split("== Output\n").nth(1).unwrap();
    insta::assert_snapshot!(screen.split_once('\n').unwrap().1);
}

#[test]
fn no_size_is_too_small_to_draw() {
    for size in ["1x1", "7x3", "30x6", "200x2"] {
        assert!(replay(&events(), &["--dump-screens", size]).contains("== Output"));
    }
}

#[test]
fn torn_and_unknown_lines_are_skipped_and_the_rest_counts() {
    let junk = "{\"v\":1,\"event\":\"new.kind\"}\n{\"v\":2,\"event\":\"call.end\"}\n[]\n\n{\"v\":1,\"event\":\"call.en";
    let (clean, messy) =
        (replay(&events(), &[]), replay(&format!("{junk}{}", events().replace('\n', "\r\n").trim_end()), &[]));
    assert_eq!(messy, format!("{clean}\nSkipped 3 lines that couldn't be read.\n"));
    assert!(clean.contains("    3.200  urgency reply 1 rejected: expected an integer\n"), "{clean}");
}
