"""The real `gh` and `glab`, against a forge on loopback."""

import http.server
import json
import os
import threading
import urllib.parse

import pytest
from conftest import installed
from crews import shell, task

PLAN = {"tasks": [task("a")], "pr": {"title": "--draft see http://elsewhere", "body": "Why.\n/merge"}}
ISSUE = {"title": "Greet people", "body": "Say hello."}


class Forge(http.server.BaseHTTPRequestHandler):
    """Just enough of both APIs. With `outages`, opening a request fails; with `lost`, only its answer does."""

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = urllib.parse.urlsplit(self.path).path
        status, answer = self.github(body) if path.endswith("graphql") else self.gitlab(path, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def open(self, request, answer):
        server = self.server
        if server.opened or server.outages:
            server.outages -= 1
            return 409, {"message": "no"}
        server.opened.append(request)
        return (400, {}) if server.lost else (201, answer)

    def github(self, body):
        query, given = body["query"], body.get("variables", {}).get("input")
        pull = {"id": "P", "number": 9, "url": "http://forge/pull/9"}
        if "PullRequestCreate" in query:
            request = [given[name] for name in ("title", "body", "headRefName", "baseRefName")]
            status, answer = self.open(request, {"data": {"createPullRequest": {"pullRequest": pull}}})
            return 200 if status == 201 else 502, answer
        if "CommentCreate" in query:
            self.server.comments.append(given["body"])
            return 200, {"data": {"addComment": {"commentEdge": {"node": {"url": "http://forge/comment"}}}}}
        if "IssueByNumber" in query:
            issue = {"__typename": "Issue", "id": "I", "number": 7, "labels": {"nodes": [{"name": "easy"}]}, **ISSUE}
            return 200, {"data": {"repository": {"hasIssuesEnabled": True, "issue": issue}}}
        if "pullRequests" in query:
            nodes = [pull] if self.server.opened and "PullRequestList" in query else []
            return 200, {"data": {"repository": {"pullRequests": {"nodes": nodes}}}}
        repository = {"id": "R", "name": "r", "owner": {"login": "o"}, "defaultBranchRef": {"name": "main"}}
        return 200, {"data": {"repository": repository | {"viewerPermission": "WRITE"}}}

    def gitlab(self, path, body):
        merge = {"id": 9, "iid": 9, "title": body.get("title"), "state": "opened", "web_url": "http://forge/pull/9"}
        if path.endswith("/issues/7"):
            return 200, {"id": 7, "iid": 7, "title": ISSUE["title"], "description": ISSUE["body"], "labels": ["easy"]}
        if path.endswith("/merge_requests") and self.command == "POST":
            return self.open([body[name] for name in ("title", "description", "source_branch", "target_branch")], merge)
        if path.endswith("/merge_requests"):
            return 200, [merge] * len(self.server.opened)
        project = {"id": 1, "path_with_namespace": "o/r", "default_branch": "main", "merge_requests_enabled": True}
        project |= {"merge_requests_access_level": "enabled", "http_url_to_repo": "http://gitlab.localhost/o/r.git"}
        return (200, project) if path.endswith("o%2Fr") else (404, {})


@pytest.fixture(params=["gh", "gl"])
def forge(request, repo, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forge)
    vars(server).update(opened=[], comments=[], outages=0, lost=False, run=f"{request.param}-7")
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    address, host = (
        f"127.0.0.1:{server.server_port}",
        {"gh": "github.localhost", "gl": "gitlab.localhost"}[request.param],
    )
    programs = repo.home / "programs"
    programs.mkdir()
    for name in ("gh", "glab"):
        (programs / name).symlink_to(installed(f"TEST_{name.upper()}"))
    # Whatever else they or git try to reach ends at the mock too.
    variables = {"PATH": f"{programs}:{os.environ['PATH']}", "GH_HOST": "github.localhost", "GH_TOKEN": "dummy"}
    variables |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy"], f"http://{address}")
    for name, value in (variables | {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}).items():
        monkeypatch.setenv(name, value)
    settings = repo.home / ".config/glab-cli/config.yml"
    settings.parent.mkdir(parents=True)
    hosts = f"hosts:\n  gitlab.localhost:\n    token: dummy\n    api_protocol: http\n    api_host: {address}\n"
    settings.write_text(f"check_update: false\ntelemetry: false\n{hosts}")
    settings.chmod(0o600)
    repo.git("remote", "set-url", "origin", f"http://{host}/o/r.git")
    repo.git("config", f"url.{repo.remote}.pushInsteadOf", f"http://{host}/o/r.git")
    repo.configure(
        {"planner": shell(f"cat > ~/asked; printf %s '{json.dumps(PLAN)}'")},
        planner="planner",
    )
    yield server
    server.shutdown()
    server.server_close()


def test_an_issue_becomes_a_pull_request_though_the_forge_fails_once(repo, forge):
    board = repo.board("#7", "--yes")
    assert (board["id"], board["phase"]) == (forge.run, "green")
    assert "# Greet people\n\nLabels: easy\n\nSay hello." in repo.note("asked")
    forge.outages, ship = 1, ["ship", forge.run, "--code", repo.code(forge.run)]
    failed = repo.crew(*ship)
    assert (failed.code, "run the same command again" in failed.err, repo.board()["phase"]) == (1, True, "green")
    assert repo.board(*ship)["url"] == "http://forge/pull/9"
    ((title, body, head, base),) = forge.opened
    assert (title, base, repo.git("rev-parse", head, folder=repo.remote)) == (
        PLAN["pr"]["title"],
        "main",
        board["receipt"]["commit"],
    )
    assert ("Closes #7" in body, "test ! -e broken" in body, "\n/merge" in body) == (True, True, forge.run == "gh-7")
    assert forge.comments == ["A fix is ready for review: http://forge/pull/9"] * (forge.run == "gh-7")


def test_a_request_whose_answer_was_lost_is_found_and_not_opened_twice(repo, forge):
    repo.board("7", "--yes")
    forge.lost = True
    assert (repo.board("ship", forge.run, "--code", repo.code(forge.run))["url"], len(forge.opened)) == (
        "http://forge/pull/9",
        1,
    )


def test_a_folder_named_after_a_forge_is_not_one(repo):
    repo.git("remote", "set-url", "origin", repo.home / "github/r.git")
    assert "isn't known to be on GitHub or GitLab" in repo.crew("7", "--yes").err
