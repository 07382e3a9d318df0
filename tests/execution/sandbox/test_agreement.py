"""In `auto`, Read and `cat` agree about a file outside the workspace."""

import json

import pytest

from tests.execution.guard.scene import play
from tests.fake_api import calls
from tests.support import write

SHOWN = ["/etc/passwd", "~/.cargo/registry/lib.rs", "~/listed/a.txt", "~/allowed/a.txt"]
NOT_SHOWN = ["~/diary.txt", "~/.robota/settings.json", "~/../beside.txt", "~/listed/link"]


@pytest.mark.usefixtures("bubblewrap")
async def test_read_and_cat_see_the_same_files(api, project, home):
    for name in (*SHOWN[1:], *NOT_SHOWN[:3]):
        write(home / name.removeprefix("~/"), "root: words")
    (home / "listed/link").symlink_to(home / "diary.txt")
    settings = {"sandbox": {"read": ["~/listed"]}, "permissions": {"allow": ["Read(~/allowed/**)"]}}
    write(home / ".robota/settings.json", json.dumps(settings))
    names = [*SHOWN, *NOT_SHOWN]
    searches = [calls("Grep", pattern="words", path=path) for path in ("/", "~")]

    run = await play(
        api,
        project,
        *(step for name in names for step in (calls("Read", filePath=name), f"cat {name}")),
        *searches,
        mode="auto",
        deny=(),
    )

    worked = [not result.is_error for result in run.results]
    assert worked == [*(name in SHOWN for name in names for _ in "ab"), False, False]
