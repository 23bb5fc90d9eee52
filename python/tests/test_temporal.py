"""A real Temporal server, with workers in processes of their own."""

import asyncio
import dataclasses
import socket
import subprocess
import sys
import uuid

import pytest
import thinkfn
from agents import call, finish, reply, run
from conftest import KEY, installed, wait_until
from temporalio.client import Client
from temporalio.worker import Worker as OwnWorker
from thinkfn.temporal import DurableError, Registry, Runtime

WORKER = '''
import asyncio, dataclasses, os, sys, thinkfn
from thinkfn.temporal import Registry, Worker

address, queue, folder = sys.argv[1:]
os.makedirs(folder, exist_ok=True)
os.chdir(folder)

@thinkfn.function(ensure=lambda number: number != 13)
def number(row: str) -> int:
    """Give the row's number."""

@dataclasses.dataclass
class Verdict:
    passed: bool

agent = thinkfn.Agent("editor", workdir=".", permissions=["write", "shell"])

@agent.task
def edit(topic: str) -> Verdict:
    """Do the secret work."""

async def main():
    registry = Registry()
    registry.function("number", number, version="1", workspace_id="pool")
    registry.agent_task("edit", edit, version="1", workspace_id="host")
    worker = await Worker.connect(address, task_queue=queue, registry=registry, concurrency=2)
    print("ready", flush=True)
    await worker.run()

asyncio.run(main())
'''

SILENCE = reply(call("list"), delay_ms=600_000)
NUMBER = {"version": "1", "workspace_id": "pool", "returns": int}


@dataclasses.dataclass
class Verdict:
    passed: bool


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = ["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=200"]
    command = [installed("TEST_TEMPORAL"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", f"--port={port}"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command + options, env={"HOME": str(tmp_path_factory.mktemp("temporal"))}, **quiet) as server:
        assert any(b"Server:" in line for line in server.stdout)
        yield f"127.0.0.1:{port}"
        server.kill()


class Cluster:
    def __init__(self, address, program):
        self.address, self.program, self.queue = address, program, uuid.uuid4().hex
        self.loop = asyncio.new_event_loop()
        self.wait = self.loop.run_until_complete
        self.runtime = self.wait(Runtime.connect(address, task_queue=self.queue, heartbeat_seconds=3))

    def worker(self, folder="work"):
        process = self.program(WORKER, self.address, self.queue, folder)
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        return process

    def edit(self, **options):
        request = {"version": "1", "workspace_id": "host", "inputs": {"topic": "a"}, "returns": Verdict} | options
        return self.wait(self.runtime.start("edit", request_id=self.queue, **request))

    def map(self, rows):
        items = ({"row": f"row-{row}"} for row in rows)
        return self.wait(self.runtime.map("number", items, request_id=self.queue, **NUMBER))

    def reaches(self, handle, **expected):
        wait_until(lambda: expected.items() <= self.wait(handle.status()).items())
        return self.wait(handle.status())


@pytest.fixture
def cluster(address, program):
    cluster = Cluster(address, program)
    yield cluster
    cluster.loop.close()


def test_a_rust_worker_serves_a_python_caller(cluster, model):
    model.echo()
    command = [f"{installed('TEST_EXAMPLES')}/temporal_worker", f"http://{cluster.address}", cluster.queue]
    with subprocess.Popen(command) as worker:
        try:
            handle = cluster.wait(
                cluster.runtime.start("order_number", inputs={"message": "row-7"}, request_id="rust", **NUMBER)
            )
            assert cluster.wait(handle.result()).value == 7
        finally:
            worker.kill()


def append(text):
    return reply(call("edit", path="a.txt", old="END", new=f"{text}\nEND"))


def test_an_agent_survives_its_worker_and_its_transcript_stays_on_the_host(cluster, work, model):
    work.has({"a.txt": "END\n"})
    model.play(turns=[append("one"), SILENCE])
    handle = cluster.edit()
    assert cluster.wait(handle.status())["status"] == "queued"
    first = cluster.worker()
    cluster.reaches(handle, status="running", steps=1)
    first.kill()
    model.play(turns=[append("again"), append("two"), finish({"passed": True})])
    cluster.worker()
    done = cluster.wait(handle.result())
    assert (done.value, done.steps, done.files_changed, model.count) == (Verdict(True), 3, ["a.txt"], 2)
    assert (work / "a.txt").read_text() == "one\ntwo\nEND\n"

    history = cluster.wait(cluster.runtime.client.get_workflow_handle(handle.id).fetch_history())
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert [word in stored for word in (b"topic", b"secret work", b"END", KEY.encode())] == [True, False, False, False]
    assert cluster.wait(cluster.edit().result()) == done
    with pytest.raises(DurableError, match="another task, inputs"):
        cluster.edit(inputs={"topic": "b"})


def test_an_uncertain_command_waits_for_a_person(cluster, work, model):
    model.play(turns=[reply(run("echo ran >> log; sleep 600")), finish({"passed": True})])
    first, handle = cluster.worker(), cluster.edit()
    wait_until((work / "log").exists)
    first.kill()
    cluster.worker()
    status = cluster.reaches(handle, status="needs_attention")
    assert ("echo ran" in status["reason"], model.count) == (True, 1)
    with pytest.raises(thinkfn.ConfigError, match="isn't waiting for"):
        cluster.wait(handle.resolve("another", "retry", "a guess"))
    cluster.wait(handle.resolve(status["operation_id"], "complete", "It is in the log.", output="all went well"))
    assert (cluster.wait(handle.result()).value, (work / "log").read_text()) == (Verdict(True), "ran\n")
    assert "all went well" in str(model.body())


def test_a_host_without_the_journal_refuses_to_begin_again(cluster, work, model):
    model.play(turns=[reply(call("list")), SILENCE])
    first, handle = cluster.worker(), cluster.edit()
    cluster.reaches(handle, steps=1)
    first.kill()
    cluster.worker("elsewhere")
    with pytest.raises(DurableError, match="there is no journal of the run"):
        cluster.wait(handle.result())
    assert model.count == 2


def test_a_map_over_three_workers_completes_when_one_is_killed(cluster, model):
    model.echo(delay_ms=30, forget=True)
    workers, rows = [cluster.worker(f"host{number}") for number in range(3)], range(100, 4400)
    handle = cluster.map(rows)
    wait_until(lambda: model.count > 600)
    workers[0].kill()
    assert cluster.wait(handle.result()) == list(rows)
    assert model.count <= len(rows) + 2 * 32
    about = cluster.wait(cluster.runtime.client.get_workflow_handle(handle.id).describe())
    assert about.raw_info.first_run_id != about.run_id, "it never continued as new"


def test_a_failed_item_loses_no_other_and_a_bad_key_stops_the_map(cluster, model):
    model.echo()
    cluster.worker()
    with pytest.raises(thinkfn.MapError, match="1 of 3 items failed") as failure:
        cluster.wait(cluster.map([12, 13, 14]).result())
    assert failure.value.results == [12, None, 14]
    model.always(status=401)
    cluster.queue += "-again"
    with pytest.raises(thinkfn.MapError, match="5000 of 5000 items failed"):
        cluster.wait(cluster.map(range(5000)).result())
    assert model.count < 2500


def test_cancelling_and_deadlines_stop_the_work(cluster, work, model):
    model.always(delay_ms=600_000)
    cluster.worker()
    handle = cluster.edit()
    model.wait_for(in_flight=1)
    cluster.wait(handle.cancel())
    with pytest.raises(DurableError, match="was cancelled"):
        cluster.wait(handle.result())
    model.wait_for(in_flight=0)
    cluster.queue += "-late"
    with pytest.raises(DurableError, match="reached its deadline"):
        cluster.wait(cluster.edit(deadline_seconds=2).result())
    model.wait_for(in_flight=0)


@pytest.mark.parametrize(
    ("options", "problem"),
    [({"version": "2"}, "no version 2 of number"), ({"inputs": {"line": "row-1"}}, "the inputs don't fit")],
)
def test_a_request_that_cannot_work_fails_with_its_reason(cluster, model, options, problem):
    cluster.worker()
    request = NUMBER | {"inputs": {"row": "row-1"}, "request_id": cluster.queue} | options
    with pytest.raises(DurableError, match=problem):
        cluster.wait(cluster.wait(cluster.runtime.start("number", **request)).result())
    assert model.count == 0


OWN_WORKFLOW = """
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from thinkfn.temporal.adapters import execute_task

@workflow.defn
class Double:
    @workflow.run
    async def run(self, queue: str) -> int:
        request = {"version": "1", "workspace_id": "pool", "inputs": {"row": "row-21"}, "request_id": queue}
        return 2 * await execute_task("number", returns=int, task_queue=queue, **request)
"""


def test_a_users_own_workflow_runs_a_task(cluster, model, tmp_path, monkeypatch):
    async def double():
        client = await Client.connect(cluster.address)
        async with OwnWorker(client, task_queue="own", workflows=[__import__("own_workflow").Double]):
            return await client.execute_workflow("Double", cluster.queue, id=cluster.queue, task_queue="own")

    (tmp_path / "own_workflow.py").write_text(OWN_WORKFLOW)
    monkeypatch.syspath_prepend(tmp_path)
    model.echo()
    cluster.worker()
    assert cluster.wait(asyncio.wait_for(double(), 60)) == 42


def test_the_sdk_is_imported_only_on_request_and_a_plain_function_is_refused():
    check = "import sys, thinkfn; print('temporalio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
    with pytest.raises(ValueError, match="must be declared with"):
        Registry().function("plain", len, version="1", workspace_id="pool")
