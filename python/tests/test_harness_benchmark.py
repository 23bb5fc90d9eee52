"""The benchmark's tasks can be solved through the real tools, and aren't solved already."""

import agent_tasks
import pytest
from _tasks import TASKS
from agents import call, reply
from test_real_clis import home  # noqa: F401
from thinkfn import testing

IDLE = {float: 0.025, str: "Done."}


def passed(capsys, *arguments):
    agent_tasks.main([*arguments, "--runs=1"])
    return [line.split(" | ")[2] for line in capsys.readouterr().out.strip().splitlines()[2:]]


@pytest.mark.parametrize("name", TASKS)
def test_the_solution_passes_and_doing_nothing_fails(name, capsys):
    task = TASKS[name]()

    def solve(request):
        tool, args = task.solution[request.n - 1]
        assert "\nerror: " not in request.prompt.replace("\nerror: settings.json", "")
        return testing.act(tool, **{key: arg(request.prompt) if callable(arg) else arg for key, arg in args.items()})

    with testing.fake_model(solve):
        assert passed(capsys, "--task", name, "--system", "none", "CODING") == ["1/1", "1/1"]
    with testing.fake_model([testing.finish(IDLE.get(task.returns, []))]):
        assert passed(capsys, "--task", name) == ["0/1"]


def test_claude_codes_own_harness_is_the_control(model, capsys, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    fix, answer = call("Bash", command="sed -i 's/\"eight\"/8/' settings.json"), call("StructuredOutput", value="Done.")
    model.play(replies=[reply(fix), reply(answer), reply(answer)])
    assert passed(capsys, "--task", "noisy_build", "noisy_build", "--system", "claude-code-itself") == ["1/1", "0/1"]
