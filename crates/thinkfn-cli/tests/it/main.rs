//! The real `thinkfn` program, in a cleared environment and a folder of its own.
#![expect(clippy::unwrap_used, reason = "helpers in tests fail by panicking")]

mod agent;
mod batches;
mod call;
mod files;
mod map;
mod settings;
mod watch;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use thinkfn_standin::{Reply, Script, StandIn};

const KEY: &str = "sk-dummy-0123456789";

struct Desk {
    folder: TempDir,
    server: StandIn,
}

/// The exit code, standard output and standard error.
type Ran = (i32, String, String);

impl Desk {
    fn playing(script: Script) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), server: StandIn::start(script).unwrap() }
    }

    fn answering(value: impl Into<serde_json::Value>) -> Self {
        Self::playing(Script::always(Reply::value(value)))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A file of `row-N.` lines, to each of which the stand-in's `echo` answers N.
    fn write_rows(&self, rows: usize) -> String {
        self.write("in.txt", (0..rows).map(|row| format!("row-{row}.\n")).collect::<String>());
        (0..rows).fold("text,result,error\n".to_owned(), |expected, row| expected + &format!("row-{row}.,{row},\n"))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_thinkfn"));
        command.args(arguments).current_dir(&self.folder).env_clear().env("HOME", self.folder.path());
        command.env("ANTHROPIC_BASE_URL", self.server.url()).env("ANTHROPIC_API_KEY", KEY);
        command.env("OPENAI_BASE_URL", format!("{}/v1", self.server.url()));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        finish(self.command(arguments).spawn().unwrap())
    }

    fn pipe(&self, input: &str, arguments: &[&str]) -> Ran {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        finish(child)
    }

    fn last_prompt(&self) -> String {
        self.server.seen().requests.pop().unwrap().body["messages"][0]["content"].as_str().unwrap().to_owned()
    }
}

fn echo() -> Script {
    Script::always(Reply { number_after: Some("row-".into()), ..Reply::default() })
}

fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap_or(-1),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn printed(text: &str) -> Ran {
    (0, format!("{text}\n"), String::new())
}

fn wait_until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn interrupt(child: &Child) {
    assert!(Command::new("/bin/sh").args(["-c", "kill -INT $0", &child.id().to_string()]).status().unwrap().success());
}
