use serde_json::{Value, json};
use thinkfn_standin::{Reply, Script};

use crate::{Desk, KEY, finish};

const USER_FILE: &str = ".config/thinkfn/config.toml";

#[test]
fn the_projects_file_beats_the_users_and_is_found_from_below() {
    let desk = Desk::answering("ok");
    desk.write(USER_FILE, "model = 'users'\nmax_tokens = 7\nsystem = 'Users.'");
    desk.write("project/thinkfn.toml", "\u{feff}model = 'projects'\r\nsystem = 'Projects.'\r\n");
    desk.write("project/src/empty", "");
    finish(
        desk.command(&["call", "Answer."])
            .current_dir(desk.path("project/src"))
            .env("THINKFN_SYSTEM", "Mine.")
            .spawn()
            .unwrap(),
    );
    let body = desk.server.seen().requests.remove(0).body;
    assert_eq!(
        json!([body["model"], body["max_tokens"], body["system"].as_str().unwrap()[..5]]),
        json!(["projects", 7, "Mine."])
    );
}

#[test]
fn a_projects_file_cannot_redirect_a_key() {
    let desk = Desk::answering("ok");
    for name in ["base_url", "api_key", "trace"] {
        desk.write("thinkfn.toml", format!("{name} = 'http://127.0.0.1:9'"));
        let (exit, _, errors) = desk.run(&["call", "Answer."]);
        assert!(exit == 1 && errors.contains(&format!("a project's file can't set `{name}`")), "{errors}");
    }
    desk.write(USER_FILE, "api_key = 'for-anthropic'");
    desk.write("thinkfn.toml", "backend = 'openai'");
    desk.run(&["call", "Answer."]);
    let request = desk.server.seen().requests.remove(0);
    assert_eq!((&*request.path, request.headers.get("authorization")), ("/v1/responses", None));
}

#[test]
fn a_broken_file_is_named_without_being_quoted() {
    let desk = Desk::answering("ok");
    desk.write(USER_FILE, format!("model = 'm'\napi_key = {KEY}"));
    let (exit, _, errors) = desk.run(&["call", "Answer."]);
    assert!(exit == 1 && errors.contains("config.toml: line 2:") && !errors.contains(KEY), "{errors}");
    desk.write(USER_FILE, "modle = 'm'");
    assert!(desk.run(&["call", "Answer."]).2.contains("config.toml: there is no setting called `modle`"));
}

#[test]
fn doctor_checks_the_chosen_back_end_without_asking_a_model() {
    let desk = Desk::answering("ok");
    desk.write(USER_FILE, format!("api_key = '{KEY}'"));
    let (exit, report, _) = desk.run(&["doctor", "--model", "m"]);
    assert!(exit == 0 && report.contains("anthropic:m  ready") && report.contains("set GEMINI_API_KEY"), "{report}");
    assert!(report.contains("api_key  [key]") && !report.contains(KEY), "{report}");
    assert_eq!(desk.server.seen().requests.iter().map(|request| &*request.path).collect::<Vec<_>>(), ["/v1/models"]);

    desk.server.play(Script::always(Reply::status(401)));
    let (exit, report, _) = desk.run(&["doctor", "--json"]);
    let chosen = &serde_json::from_str::<Value>(&report).unwrap()["backends"][0];
    assert_eq!((exit, &chosen["name"], &chosen["ready"]), (1, &json!("anthropic"), &json!(false)));
}

#[test]
fn one_providers_key_is_not_sent_to_another() {
    let desk = Desk::answering("ok");
    let mut command = desk.command(&["call", "Answer."]);
    command
        .env_remove("ANTHROPIC_BASE_URL")
        .env("HTTPS_PROXY", desk.server.url())
        .env("THINKFN_API_KEY", "sk-proj-dummy");
    let (exit, _, errors) = crate::finish(command.spawn().unwrap());
    assert!(exit == 1 && errors.contains("the key looks like openai's, so it wasn't sent to anthropic"), "{errors}");
}

#[test]
fn an_endless_settings_file_is_refused() {
    let desk = Desk::answering("ok");
    std::os::unix::fs::symlink("/dev/zero", desk.path("thinkfn.toml")).unwrap();
    assert!(desk.run(&["call", "Answer."]).2.contains("larger than the limit of 1 MiB"));
}
