"""In `auto`, undo covers an added directory as it does the project."""

import os
import signal
import subprocess

import pytest

from robota.execution.changes import tree
from tests.fake_api import calls, says
from tests.support import ROBOTA, wait_until, write
from tests.undo.harness import picture

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def added(project):
    folder = project.parent / "library"
    write(folder / "data/table.csv", "precious\n")
    write(folder / "notes.txt", "old\n")
    write(project / "own.txt", "own\n")
    return folder


async def take_back(driver):
    await driver.engine.reverse(await driver.engine.preview_undo())


async def test_undo_covers_it(start, api, project, added):
    before = picture(added)
    line = f"rm -r {added}/data own.txt; echo new > {added}/notes.txt; touch {added}/made"
    api.script(calls("Bash", command=line), says("Done."))
    driver = start(mode="auto", add_dirs=(added,))
    await driver.ask()
    after = {path.name for path in added.glob("[!.]*")}

    await take_back(driver)
    await driver.engine.close()

    assert after == {"notes.txt", "made"}
    assert picture(added) == before and (project / "own.txt").exists()


async def test_what_cannot_be_kept_there_is_read_only(start, api, added, monkeypatch):
    monkeypatch.setattr(tree, "MAX_DATA_BYTES", 1_000_000)
    write(added / "large.bin", os.urandom(2_000_000))
    api.script(calls("Bash", command=f"rm {added}/large.bin {added}/notes.txt"), says("Done."))

    await start(mode="auto", add_dirs=(added,)).ask()

    assert (added / "large.bin").exists() and not (added / "notes.txt").exists()


async def test_a_kill_loses_nothing_there(start, api, project, added):
    api.script(calls("Bash", command=f"rm {added}/notes.txt; sleep 60"))
    with subprocess.Popen(
        [ROBOTA, "-p", "go", "--mode", "auto", "--add-dir", added], stdin=subprocess.DEVNULL
    ) as killed:
        wait_until(lambda: not (added / "notes.txt").exists())
        killed.send_signal(signal.SIGKILL)

    await take_back(start(newest=True, add_dirs=(added,)))

    assert (added / "notes.txt").read_text() == "old\n"
