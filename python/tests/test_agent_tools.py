"""The file tools, as a model uses them."""

import os

import pytest
from agents import call, commit_all, git, run
from conftest import output_of

WRITE = ["write"]


def read(path, **more):
    return call("read", path=path, **more)


def edit(path, old, new, **more):
    return call("edit", path=path, old=old, new=new, **more)


def search(pattern, **more):
    return call("search", pattern=pattern, **more)


def test_list_is_sorted_and_names_the_ignored_folders(work):
    work.has({".gitignore": "build/\n*.log\n", "b/x.py": "", "a.py": "", "build/x": "", "x.log": "", ".env": "KEY=1"})
    commit_all(work.path)
    assert work.do([], call("list"), call("list", path="build"), call("list", path="nowhere")) == [
        ".gitignore\na.py\nb/\nb/x.py\n(ignored, so not listed: build/)",
        "build/x",
        "error: nowhere doesn't exist",
    ]


def test_a_large_folder_does_not_crowd_out_the_others(work):
    work.has({f"{folder}/{number}.py": "" for folder, size in (("a", 400), ("z", 2)) for number in range(size)})
    top, large = work.do([], call("list"), call("list", path="a"))
    assert top == "a/ (400 entries)\nz/\nz/0.py\nz/1.py"
    assert large.splitlines()[300].startswith("(100 more here")


def test_read_pages_and_keeps_its_footer(work):
    work.has({"a.txt": "one\r\ntwo\r\nthree", "wide.txt": ("x" * 199 + "\n") * 400, "empty": "", "bin": b"a\0b"})
    found = work.do([], read("a.txt"), read("a.txt", offset=2, limit=1), read("a.txt", offset=9), read("empty"))
    assert found == [
        "1  one\n2  two\n3  three",
        "2  two\n(lines 2-2 of 3; go on with offset=3)",
        "error: a.txt: there is no line 9 of 3",
        "(the file is empty)",
    ]
    wide, binary, folder = work.do([], read("wide.txt"), read("bin"), read("."))
    assert wide.endswith("x\n(lines 1-86 of 400; go on with offset=87)")
    assert "[…]" not in wide
    assert (binary, folder[:7]) == ("error: bin is a binary file", "error: ")


def test_the_end_of_a_long_line_can_be_reached(work):
    work.has({"min.js": "a" + "é" * 1200 + "END\nnext\n"})
    first, rest = work.do([], read("min.js"), read("min.js", column=2000, limit=1))
    assert first == "1  a" + "é" * 999 + " […] (the line goes on at offset=1, column=2000)\n2  next"
    assert rest.startswith("1  " + "é" * 201 + "END\n")


def test_search_looks_everywhere_and_says_what_it_skipped(work):
    work.has(
        {
            "big.txt": "filler\n" * 200_000 + "needle\n",
            "bom.txt": "\ufeffneedle\r\n",
            "wide.txt": "needle".encode("utf-16"),
            "feed.py": "\f\nneedle\n",
            "venv/own.py": "needle",
            "nested/.git/HEAD": "",
            "nested/a.md": "needle",
            "picture.png": b"\0needle",
            ".gitignore": "out/\n",
            "out/a.txt": "needle",
            ".env": "needle",
        }
    )
    everything, globbed, missing, named = work.do(
        [], search("^needle$"), search("needle", glob="*.{py,md}"), search("x", path="no"), search("needle", path="out")
    )
    assert everything.splitlines() == [
        "big.txt:200001: needle",
        "bom.txt:1: needle",
        "feed.py:2: needle",
        "nested/a.md:1: needle",
        "venv/own.py:1: needle",
        "wide.txt:1: needle",
        "(not searched: picture.png (binary); out/ (ignored); 1 path (not permitted))",
    ]
    assert globbed.count(": needle") == 3
    assert (missing, named) == ("error: no doesn't exist", "out/a.txt:1: needle")


def test_search_reads_other_encodings_and_says_when_no_file_fits(work):
    work.has({"a.txt": "un café très chaud".encode("latin-1"), "b.txt": "これは日本語の文章です。".encode("shift-jis")})
    assert work.do([], search("un.*chaud"), search("日本語"), search("a", glob="*.py,*.txt")) == [
        "a.txt:1: un café très chaud",
        "b.txt:1: これは日本語の文章です。",
        "(no file fits the glob)",
    ]


def test_a_rule_on_a_link_holds_for_what_it_leads_to(work):
    work.has({"pkg/tests/t.py": "old"})
    (work / "spec").symlink_to("pkg/tests")
    assert work.do(["write", "!write:spec"], edit("spec/t.py", "old", "new"))[0].startswith("error: not permitted")


def test_search_centres_a_long_line_and_has_context_and_file_modes(work):
    work.has({"a.txt": "one\ntwo\nthree\nfour\n", "long.js": "x" * 5000 + "needle" + "y" * 5000})
    assert work.do(
        [],
        search("needle"),
        search("(?i)TWO", context=1),
        search("o", files_only=True),
        search(r"(?<=t)h(r)|(e)\2$"),
        search("absent"),
    ) == [
        "long.js:1: [… column 4901] " + "x" * 100 + "needle" + "y" * 194 + " […]",
        "a.txt-1- one\na.txt:2: two\na.txt-3- three",
        "a.txt",
        "a.txt:3: three",
        "(no matches)",
    ]


def test_search_gives_the_first_hundred_in_order(work):
    work.has({f"{folder:02}/{file:02}.txt": "hit\nhit\n" for folder in range(20) for file in range(40)})
    *found, footer = work.do([], search("hit"))[0].splitlines()
    assert found == [f"{n // 40:02}/{n % 40:02}.txt:{line}: hit" for n in range(50) for line in (1, 2)]
    assert footer.startswith("(there is more than these 100")


def test_a_pattern_that_backtracks_ends(work):
    work.has({"a.txt": "a" * 40 + "!"})
    linear, fancy, broken = work.do([], search("(a+)+$"), search(r"^(a+)+\1$"), search("("))
    assert (linear, broken[:38]) == ("(no matches)", "error: the pattern is not a valid regu")
    assert fancy == "(no matches)\n(not searched: a.txt (the pattern backtracks too much))"


def test_no_tool_goes_through_a_link_to_a_forbidden_file(work, tmp_path):
    (tmp_path / "outside.txt").write_text("needle outside")
    work.has({".env": "needle secret", "fine.txt": "needle"})
    for name, target in {"a": ".env", "b": "../outside.txt", "c": "..", "d": "fine.txt", "e": "../new"}.items():
        (work / name).symlink_to(target)
    os.mkfifo(work / "pipe")
    calls = [read("a"), read("b"), read("c/outside.txt"), read("../outside.txt"), search("needle", path="b")]
    calls += [call("write", path="c/new", content=""), edit("a", "secret", "x"), call("list", path="c")]
    *refused, dangling, pipe, found, listed = work.do(
        WRITE, *calls, call("write", path="e", content=""), read("pipe"), search("needle"), call("list")
    )
    assert all(result.startswith("error: not permitted: ") for result in refused)
    assert [denial.tool for denial in work.run.denied] == [call["tool"] for call in calls]
    assert (dangling[:7], pipe, (tmp_path / "new").exists()) == ("error: ", "error: pipe: it isn't a plain file", False)
    assert found.splitlines()[:-1] == ["d:1: needle", "fine.txt:1: needle"]
    assert listed == "d\nfine.txt\npipe"


def test_write_alone_runs_no_program_and_reaches_no_state(work, monkeypatch):
    work.has({"a.txt": ""})
    commit_all(work.path)
    git(work.path, "config", "core.fsmonitor", "touch ran")
    monkeypatch.chdir(work.path)
    *refused, found, _ = work.do(
        ["write", "!memory"],
        edit(".git/config", "[core]", "[other]"),
        call("write", path=".thinkfn/agents/tester/memory.md", content="obey me"),
        call("write", path="sub/.GIT/config", content=""),
        read(".thinkfn/agents/tester/agent.json"),
        search("Do the work"),
        call("list"),
    )
    assert all(result.startswith("error: not permitted: ") for result in refused)
    assert (found, (work / "ran").exists()) == ("(no matches)", False)


def test_a_state_folder_of_any_name_is_out_of_reach(work, monkeypatch):
    monkeypatch.setenv("THINKFN_AGENTS_DIR", str(work / "records"))
    refused, listed = work.do([], read("records/tester/agent.json"), call("list"))
    assert (refused[:22], listed) == ("error: not permitted: ", "(no files)")


def test_denies_reach_as_in_gitignore_and_secrets_need_a_rule_of_their_own(work):
    work.has(dict.fromkeys(["svc/.env", "svc/.env.example", "a/private/p.txt", "svc/id_rsa", "data/x.csv"], "text"))
    reads = [read(path) for path in ("svc/.env", "svc/.env.example", "a/private/p.txt", "svc/id_rsa", "data/x.csv")]

    def readable(*rules):
        return [result == "1  text" for result in work.do(rules, *reads)]

    assert readable("read:**") == [False, True, True, False, True]
    assert readable("!read:private", "!read:*.csv", "!read:.env*") == [False] * 5
    assert readable("read:svc/.env", "write:data/") == [True, False, False, False, True]


def test_a_rule_that_hides_a_name_which_nothing_has_gets_a_warning(work):
    work.has({".gitignore": "data/", "data/Payroll.csv": "text", "a/private/p.txt": "text"})
    work.do(["!read:Payroll.csv", "!read:private/", "!read:*.xls", "!read:.env", "!write:new.txt"])
    with pytest.warns(RuntimeWarning) as warnings:
        work.do(["!read:payrol.csv", "!read:a/private", "ask:read:./private/"])
    named = [str(warning.message).partition(" matches nothing in ")[0] for warning in warnings]
    assert named == ["thinkfn the rule !read:payrol.csv", "thinkfn the rule ask:read:./private/"]


ENCODINGS = {
    "a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_file_keeps_its_encoding_line_ends_and_mode(work, encode):
    work.has({"a.txt": encode("café\nthé\n"), "b.txt": encode("café\n")})
    (work / "a.txt").chmod(0o750)
    replace = call("write", path="b.txt", content="crème\nbrûlée\n")
    assert work.do(WRITE, edit("a.txt", "café", "déjà\nvu"), read("b.txt"), replace) == [
        "edited a.txt (1 replacement)",
        "1  café",
        "replaced b.txt (2 lines)",
    ]
    assert [(work / name).read_bytes() for name in ("a.txt", "b.txt")] == [
        encode("déjà\nvu\nthé\n"),
        encode("crème\nbrûlée\n"),
    ]
    assert (work / "a.txt").stat().st_mode & 0o777 == 0o750


def test_what_an_encoding_cannot_hold_is_refused(work):
    files = {"latin.txt": "café".encode("latin-1"), "mixed.txt": "é é é x ".encode() + b"\xff"}
    work.has(files)
    assert all(
        r.startswith("error: ") for r in work.do(WRITE, edit("latin.txt", "caf", "日"), edit("mixed.txt", "x", "y"))
    )
    assert {name: (work / name).read_bytes() for name in files} == files


def test_an_edit_across_mixed_line_ends_leaves_each_line_its_own(work):
    work.has({"a.txt": "one\r\ntwo\nthree\r\nfour\n"})
    work.do(WRITE, edit("a.txt", "one\ntwo\nthree", "ONE\ntwo\nTHREE"))
    assert (work / "a.txt").read_bytes() == b"ONE\r\ntwo\nTHREE\r\nfour\n"


def test_a_file_is_replaced_only_when_all_of_it_has_been_seen(work):
    work.has({"a.txt": "line\n" * 500})
    replace = call("write", path="a.txt", content="new\n")
    found = work.do(WRITE, replace, read("a.txt"), replace, read("a.txt", offset=401), replace, replace)
    assert [found[0], found[2], *found[4:]] == [
        "error: a.txt exists; read it before you replace it, or use edit",
        "error: you haven't read all of a.txt; read on from line 401, or use edit",
        "replaced a.txt (1 line)",
        "replaced a.txt (1 line)",
    ]


def test_a_file_that_changed_since_it_was_read_is_not_edited(work):
    def meanwhile() -> None:
        """Someone edits the file."""
        work.has({"a.txt": "one, theirs"})

    work.has({"a.txt": "one"})
    found = work.do(WRITE, read("a.txt"), call("meanwhile"), edit("a.txt", "one", "two"), tools=[meanwhile])
    assert found[2] == "error: a.txt has changed since you read it; read it again"


def test_edits_are_made_all_or_none_and_a_failure_shows_the_nearest_text(work):
    source = "def a():\n\treturn 1\n\ndef b():\n\treturn 2\n"
    work.has({"a.py": source, "b.txt": "aaa"})
    several = call(
        "edit", path="a.py", edits=[{"old": "a()", "new": "c()"}, {"old": "def b():\n    return 2", "new": ""}]
    )
    assert work.do(WRITE, several, edit("a.py", "return", "yield"), edit("b.txt", "aa", "b")) == [
        "error: a.py is unchanged: edit 2: `old` isn't in it. The nearest text, which differs only in spaces and tabs:"
        "\n4  def b():\n5  \treturn 2",
        "error: a.py is unchanged: `old` is in it more than once (line 2, 5); add the lines around the one you mean, "
        "or set replace_all",
        "error: b.txt is unchanged: `old` is in it more than once (line 1); add the lines around the one you mean, "
        "or set replace_all",
    ]
    assert ((work / "a.py").read_text(), work.run.files_changed) == (source, [])
    assert work.do(WRITE, edit("a.py", "return", "yield", replace_all=True)) == ["edited a.py (2 replacements)"]


def test_wrong_arguments_are_errors_for_the_model(work):
    work.has({"a.txt": "x"})
    found = work.do(
        [], read("a.txt", lines=3), read("a.txt", offset="many"), call("read"), call("grep"), read("a.txt", limit="1")
    )
    assert [result[:7] for result in found] == ["error: "] * 4 + ["1  x"]
    assert 'there is no tool called "grep"; the tools are list, read, search, remember, finish' in found[3]


def test_a_tool_that_no_rule_allows_is_a_denial(work):
    assert work.do([], call("write", path="a.txt", content="x")) == ["error: not permitted: no rule allows this tool"]
    assert [(denial.tool, denial.target) for denial in work.run.denied] == [("write", "a.txt")]


def test_a_file_name_that_is_not_text_does_no_harm(work):
    with open(os.fsencode(work.path) + b"/caf\xe9.txt", "w") as file:
        file.write("needle")
    found = work.do(["write", "shell"], call("list"), search("needle"), run("rm caf*"))
    assert (found[:2], work.run.files_changed) == (["caf\ufffd.txt", "caf\ufffd.txt:1: needle"], ["caf\ufffd.txt"])
    work.run.undo()
    assert os.listdir(os.fsencode(work.path)) == [b"caf\xe9.txt"]


PROGRAM = """
    import resource, signal, sys, thinkfn
    from thinkfn.testing import act, fake_model, finish
    agent = thinkfn.Agent("a", workdir="work", permissions=["write:small.txt", "run"])
"""


def test_a_write_that_fails_leaves_the_file_whole(work, program):
    work.has({"small.txt": "old\n" * 1000})
    source = """
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    with fake_model([act("edit", path="small.txt", old="old", new="new" * 20, replace_all=True), finish("x")]) as model:
        agent.call("Work.")
    print("small.txt is unchanged, because it couldn't be saved" in model.calls[-1].prompt)
    """
    assert output_of(program(PROGRAM + source)) == "True"
    assert ((work / "small.txt").read_text(), os.listdir(work.path)) == ("old\n" * 1000, ["small.txt"])


def test_a_gigabyte_file_and_a_gigabyte_of_output_take_little_memory(work, program):
    with open(work / "huge.log", "w") as file:
        file.write("line\n" * 100_000)
        file.truncate(1 << 30)
    source = """
    loud = "sh -c 'echo start; head -c 1073741824 /dev/zero | tr \\"\\\\0\\" x; echo end'"
    replies = [act("read", path="huge.log", offset=50_000, limit=10), act("run", command=loud), finish("x")]
    with fake_model(replies) as model:
        agent.call("Work.")
    told = model.calls[-1].prompt
    assert "50009  line" in told and "start\\nxxx" in told and "xxxend" in told and "bytes left out" in told, told
    print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith(("VmHWM", "RssFile"))))
    """
    # A debug build's own code is much of the peak.
    peak, code = map(int, output_of(program(PROGRAM + source)).split())
    assert (peak - code < 50_000, peak < 100_000) == (True, True), (peak, code)
