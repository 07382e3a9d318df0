"""The model is told where it is, and again when that changes."""

import time

from tests.fake_api import says
from tests.support import git, write


async def told(session, api):
    api.script(says("Yes."))
    await session.ask()
    return api.last_user_text


async def test_the_first_note_has_it_all_and_later_ones_come_only_with_a_change(auto, api, repository):
    for name in (".venv/pyvenv.cfg", "<robota>", "hidden.txt"):
        write(repository / name, "")
    session = auto({"permissions": {"deny": ["Read(hidden.txt)"]}})

    first = await told(session, api)
    facts = [time.strftime("%Y-%m-%d"), "Branch: main", "?? .venv/", "Virtual environment", "Nobody can be"]
    assert [each for each in [*facts, "Runs unasked", "Bash runs in a sandbox"] if each not in first] == []
    assert "hidden.txt" not in first and "?? <robota>" not in first
    assert await told(session, api) == "go"

    git(repository, "switch", "-c", "other")
    moved = await told(session, api)
    assert "Branch: other" in moved and "Bash runs" not in moved

    session.engine.set_mode("default")
    assert "in no sandbox now" in await told(session, api)


async def test_the_git_status_runs_no_filter(auto, api, repository):
    write(repository / ".gitattributes", "* filter=x\n")
    git(repository, "config", "filter.x.clean", "touch ran; cat")
    git(repository, "config", "filter.x.required", "true")
    write(repository / "app.py", "print(2)\n")

    assert " M app.py" in await told(auto(), api) and not (repository / "ran").exists()
