"""The tools of a real MCP server, written with the official Python SDK."""

import socket
import subprocess
import sys

import pytest
import thinkfn
from agents import call
from conftest import wait_until

SERVER = '''
import os, sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

@server.tool(name="shop.about")
def about() -> str:
    """Say who it is."""
    return f"{os.getpid()} {os.environ.get('SHOP')} {os.environ.get('ANTHROPIC_API_KEY')}"

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''


def test_a_program_is_started_for_the_run_and_ends_with_it(work, model):
    server = thinkfn.MCPServer([sys.executable, "-c", SERVER], env={"SHOP": "open"}, prefix="x_")
    added, wrong, about = work.do(
        [], call("x_add", a=2, b=3), call("x_add", a="two"), call("x_shop_about"), tools=[server]
    )
    pid, *variables = about.split()
    assert (added, wrong[:7], variables) == ("5", "error: ", ["open", "None"])
    assert model.body()["tools"][3]["input_schema"]["required"] == ["a", "b"]
    wait_until(lambda: subprocess.getoutput(f"ps -o stat= -p {pid}")[:1] in ("", "Z"))


def test_a_server_is_reached_over_http_and_its_tools_obey_the_rules(work, program):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    program(SERVER, str(address[1]))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    wait_until(is_listening)
    server = thinkfn.MCPServer(f"http://127.0.0.1:{address[1]}/mcp", headers={"X-Shop": "a"})
    added, absent = work.do(["!tool:shop_*"], call("add", a=2, b=3), call("shop_about"), tools=[server])
    assert (added, absent[:23]) == ("5", "error: there is no tool")


def test_a_server_that_fails_to_start_says_why(work, model):
    with pytest.raises(thinkfn.ConfigError, match=r"(?s)MCP server .* can't be used: .*no licence"):
        work.do([], tools=[thinkfn.MCPServer([sys.executable, "-c", "raise SystemExit('no licence')"])])
    assert model.count == 0
