use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use temporalio_client::Client;
use thinkfn_standin::{Script, StandIn};
use thinkfn_temporal::Runtime;

pub(crate) const QUEUE: &str = "tests";

/// A process that is killed when this is dropped.
pub(crate) struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) runtime: Runtime,
    pub(crate) model: StandIn,
    address: String,
    _server: Process,
    home: TempDir,
}

impl Cluster {
    pub(crate) async fn start(script: Script) -> Self {
        let home = tempfile::tempdir().unwrap();
        // Several start at once, each on ports that were only free a moment before, and one now and then doesn't come up.
        let (server, address, client) = match serve(&home).await {
            Ok(started) => started,
            Err(_) => serve(&home).await.unwrap(),
        };
        let runtime = Runtime::new(client.clone(), QUEUE).heartbeat_timeout(Duration::from_secs(3));
        Self { client, runtime, model: StandIn::start(script).unwrap(), address, _server: server, home }
    }

    pub(crate) fn folder(&self, host: &str) -> PathBuf {
        let folder = self.home.path().join(host);
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    pub(crate) fn worker(&self, host: &str) -> Process {
        let tests = std::env::current_exe().unwrap();
        let mut command = Command::new(tests.parent().unwrap().with_file_name("examples/temporal_worker"));
        command.args([&self.address, QUEUE]).current_dir(self.folder(host)).env_clear();
        command.envs([
            ("PATH", "/usr/bin:/bin"),
            ("ANTHROPIC_API_KEY", "dummy"),
            ("ANTHROPIC_BASE_URL", self.model.url()),
        ]);
        Process(command.env("HOME", self.home.path()).spawn().unwrap())
    }
}

async fn serve(home: &TempDir) -> thinkfn::Result<(Process, String, Client)> {
    let program = std::env::var("TEST_TEMPORAL").map_err(|_| "TEST_TEMPORAL is not set; run scripts/test").unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = Command::new(program);
    command.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port.to_string()]);
    command.args(["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=200"]);
    command.env_clear().env("HOME", home.path()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Process(command.spawn().unwrap());
    assert!(BufReader::new(server.0.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().contains("Server:")));
    let address = format!("http://127.0.0.1:{port}");
    let client = thinkfn_temporal::connect(&address, "default").await?;
    Ok((server, address, client))
}

pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
