"""Attachments going out, partial values coming in, and the progress bar."""

import asyncio
import os
import pty
import subprocess
import sys
from dataclasses import dataclass
from datetime import date

import pytest
import thinkfn

PNG = b"\x89PNG\r\n\x1a\n"


@dataclass
class Invoice:
    vendor: str
    due: date


@thinkfn.function(cache=True)
def extract(scan: object) -> Invoice:
    """Read the invoice."""


@thinkfn.function
async def story() -> str:
    """Tell a story."""


def test_attachments_are_sent_and_their_content_is_part_of_the_cache_key(model, tmp_path):
    model.always(value={"vendor": "a", "due": "2027-01-02"})
    for content in (b"%PDF-1.4", b"%PDF-1.5", b"%PDF-1.4"):
        (tmp_path / "scan.pdf").write_bytes(content)
        extract({"pages": [thinkfn.Document("scan.pdf"), thinkfn.Image(PNG, name="stamp")]})
    assert model.count == 2
    assert [part["type"] for part in model.prompt()] == ["text", "document", "text", "image", "text"]


def test_what_cannot_be_attached_is_refused():
    with pytest.raises(thinkfn.InputError, match=r"couldn't read missing\.pdf"):
        thinkfn.Document("missing.pdf")
    with pytest.raises(thinkfn.InputError, match="larger than the limit of 24 MiB"):
        thinkfn.Image(PNG + bytes(24 << 20))
    thinkfn.register_backend("text", lambda text, **_: "ok")
    with pytest.raises(thinkfn.InputError, match="takes no images"):
        thinkfn.call("Look.", {"photo": thinkfn.Image(PNG)}, backend="text")


def test_a_stream_gives_unchecked_partials_and_then_the_checked_answer(model):
    model.always(value={"vendor": "Acme Limited", "due": "2027-01-02"}, characters_per_event=3, pause_ms=10)
    *partials, last = extract.stream("text")
    assert {(type(partial), partial.checked, type(partial.value)) for partial in partials} == {
        (thinkfn.Partial, False, dict)
    }
    assert all("Acme Limited".startswith(partial.value["vendor"]) for partial in partials)
    assert (last.checked, last.value) == (True, Invoice("Acme Limited", date(2027, 1, 2)))
    assert [hit.source for hit in extract.stream("text")] == ["cache"]

    model.always(text='{"vendor": "Acme"}', characters_per_event=3, pause_ms=10)
    with pytest.raises(thinkfn.InvalidReplyError):
        list(extract.stream("other"))


def test_leaving_a_stream_stops_its_request(model):
    async def first():
        async for partial in story.stream():
            return partial.value

    model.always(text="Once", fault="pings")
    assert asyncio.run(first()) == "Once"
    model.wait_for(in_flight=0)


def test_a_map_shows_its_progress_on_a_terminal(model):
    model.echo(delay_ms=100, when=[["row-0.", {"status": 400}]])
    source = (
        "import thinkfn\n"
        "ask = thinkfn.function(instructions='Number it.')(lambda row: None)\n"
        "try: thinkfn.map(ask, [f'row-{n}.' for n in range(100)], workers=10)\n"
        "except thinkfn.MapError: pass"
    )
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", source], stderr=theirs, env={**os.environ, "TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"1 failed  $0.01" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert all(part in shown for part in (b"/100 ", b"/s ", b" left "))


def test_a_path_is_refused_where_a_document_is_declared(model):
    @thinkfn.function
    def compare(scan: thinkfn.Document, photos: "list[thinkfn.Image] | None", note: thinkfn.Image | str) -> str:
        """Compare them."""

    scan = thinkfn.Document(b"%PDF-1.4")
    for arguments, kind in ((("scan.pdf", None), "Document"), ((scan, ["a.png"]), "Image")):
        with pytest.raises(thinkfn.InputError, match=rf"pass thinkfn\.{kind}\(path\)"):
            compare(*arguments, "a note")
    model.say("same")
    assert (compare(scan, None, "a note"), model.count) == ("same", 1)
