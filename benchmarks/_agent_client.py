"""Prints the milliseconds of each use of a tool, or of a run on the stand-in: LIBRARY TREE TOOL ARGUMENT TIMES."""

import importlib
import json
import sys
import time

name, tree, tool, *rest = sys.argv[1:]
library, testing = importlib.import_module(name), importlib.import_module(f"{name}.testing")
permissions = ["run"] if rest[:1] == ["cat huge.log"] else ["write", "run"]
agent = library.Agent("bench", workdir=tree, permissions=permissions)

if tool == "mixed":
    if name == "thunc":
        importlib.import_module("anthropic")  # Its import isn't the run's doing.
    began = time.perf_counter()
    assert agent.call("Work.") == "done"
    print(json.dumps([(time.perf_counter() - began) * 1000]))
else:
    argument, times = rest[0], int(rest[1])
    arguments = {"search": {"pattern": argument}, "run": {"command": argument}, "read": {"path": argument, "limit": 10}}
    expected = {"search": ("needle_marker():", 20), "run": ("exit code 0", times), "read": ("a line of", 10)}[tool]
    moments = []

    def model(request: object) -> str:
        moments.append(time.perf_counter())
        return testing.act(tool, **arguments[tool]) if len(moments) <= times else testing.finish("done")

    with testing.fake_model(model) as fake:
        agent.call("Work.")
    assert fake.calls[-1].prompt.count(expected[0]) == expected[1], fake.calls[-1].prompt
    print(json.dumps([(moments[at + 1] - moments[at]) * 1000 for at in range(times)]))
