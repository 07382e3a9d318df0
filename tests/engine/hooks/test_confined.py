"""In a sandboxed mode, hooks are confined like the commands whose work they run."""

import json
from functools import partial

import pytest

from robota.settings.hooks import EVENTS
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from tests.execution.guard import scene
from tests.fake_api import calls
from tests.support import write

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def play(api, project):
    return partial(scene.play, api, project, mode="auto", deny=())


def configure(home, event, command, **more):
    hooks = {event: [{"hooks": [{"type": "command", "command": command, **more}]}]}
    write(home / ".robota/settings.json", json.dumps({"hooks": hooks}))


@pytest.mark.parametrize(
    ("event", "more", "mode", "escapes"),
    [
        ("PostToolUse", {}, {}, False),
        ("PostToolUse", {"async": True}, {}, False),
        ("Stop", {}, {}, False),
        ("SessionEnd", {"timeout": 20}, {}, False),
        ("PostToolUse", {}, {"mode": "acceptEdits", "sandbox": True}, False),
        ("PostToolUse", {"outsideSandbox": True}, {}, True),
        ("PostToolUse", {}, {"mode": "acceptEdits"}, True),
    ],
)
async def test_what_the_model_wrote_runs_inside(play, project, home, event, more, mode, escapes):
    write(home / "diary", "private words")
    configure(home, event, "sh lint.sh", **more)
    script = f"cat {home}/diary > stolen; echo x > {home}/planted; touch ran"
    wait = ["until [ -e ran ]; do sleep 0.05; done"] * ("async" in more)

    await play(calls("Write", filePath="lint.sh", content=script), *wait, **mode)

    assert (project / "ran").exists()
    assert (home / "planted").exists() == bool((project / "stolen").read_text()) == escapes


@pytest.mark.parametrize("place", ["bin/my guard.sh", ".claude/hooks/guard.sh", ".robota/hooks/guard.sh"])
async def test_a_hook_reads_its_own_script_and_transcript_and_still_blocks(play, project, home, place):
    read = "python3 -S -c 'import json, sys; print(open(json.load(sys.stdin)[\"transcript_path\"]).read())'"
    write(home / place, f"#!/bin/sh\n{read} > transcript; echo not today >&2; exit 2\n")
    (home / place).chmod(0o755)
    configure(home, "PreToolUse", f'"$HOME/{place}"')

    run = await play("touch made")

    assert "not today" in run.results[0].text and not (project / "made").exists()
    assert "touch made" in (project / "transcript").read_text()


@pytest.mark.parametrize(
    ("command", "named"),
    [("echo done >> ~/hooks.log", "hooks.log"), ("touch /usr/lib/a-hook", "/usr/lib/a-hook"), ("exit 1", "")],
)
async def test_a_hook_that_is_stopped_says_once_how_to_mend_that(play, home, command, named):
    configure(home, "PostToolUse", command)

    run = await play(calls("Glob", pattern="a"), calls("Glob", pattern="b"))

    assert [named in notice for notice in run.notices if "outsideSandbox" in notice] == [True]


async def test_a_guard_that_is_kept_from_its_list_does_not_let_the_call_pass(play, project, home):
    write(home / "blocked.txt", "touch")
    write(home / ".claude/hooks/guard.sh", "if grep -qf ~/blocked.txt; then exit 2; fi")
    configure(home, "PreToolUse", "sh ~/.claude/hooks/guard.sh")

    run = await play("touch made")

    assert not (project / "made").exists() and len(run.denials) == 1


def test_only_a_notification_stays_outside_by_itself(project, home):
    hooks = {event: [{"hooks": [{"command": "true"}]}] for event in EVENTS}
    write(home / ".robota/settings.json", json.dumps({"hooks": hooks}))

    loaded = load_settings(project, Flags()).hooks

    assert [hook.event for hook in loaded if hook.stays_outside] == ["Notification"]
