"""The processes that a search starts."""

import asyncio
from contextlib import suppress

import psutil
import pytest

from robota.tools.search import searching
from tests.support import write

RUNAWAY = r"^(?=a)(a|aa|a{1,3})+\1b$|quick"
FODDER = "a" * 200 + "cb"


def workers():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] if {"-I", "-X"} <= set(process.cmdline()) else []
    return found


async def test_a_runaway_pattern_times_out_and_keeps_what_it_found(project, searcher, monkeypatch):
    monkeypatch.setattr(searching, "TIMEOUT_SECONDS", 2)
    write(project / "a", "quick\n")
    write(project / "b", FODDER)
    search = searcher("python")
    some, none = await asyncio.gather(search("Grep", RUNAWAY), search("Grep", RUNAWAY, path="b"))
    assert some.text.startswith("a:1:quick\n[Incomplete: the search timed out")
    assert none.is_error
    assert "timed out" in none.text
    assert not workers()


async def test_cancelling_a_search_ends_its_child(project, searcher):
    write(project / "a", FODDER)
    task = asyncio.create_task(searcher("python")("Grep", RUNAWAY, path="a"))
    while not workers():
        assert not task.done()
        await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not workers()


async def test_a_denied_file_cannot_be_probed_by_how_long_a_pattern_takes(project, search):
    write(project / "secret", FODDER)
    result = await search("Grep", RUNAWAY, may_read=lambda path: path.name != "secret")
    assert result.text == "No matches.\n[Some files were withheld by permission rules.]"


async def test_the_projects_modules_are_never_imported(project, rows, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project))
    for name in ("json.py", "regex.py", "sitecustomize.py", "robota/__init__.py"):
        write(project / name, "raise SystemExit('shadowed')\n")
    assert len(await rows("Grep", "(?<=')shadowed")) == 4


async def test_the_users_ripgrep_config_is_not_read(project, home, rows, monkeypatch):
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(write(home / "rc", "--invert-match\n")))
    write(project / "a", "needle\nother\n")
    assert await rows("Grep", "needle") == ["a:1:needle"]


async def test_a_broken_ripgrep_is_not_mistaken_for_no_matches(project, tmp_path, searcher):
    write(tmp_path / "bin/rg", "#!/bin/sh\necho broken >&2\nexit 2\n").chmod(0o755)
    write(project / "a", "needle\n")
    assert (await searcher("python")("Grep", "needle")).text == "a:1:needle"
    assert (await searcher("python")("Glob", "*")).text == "a"
