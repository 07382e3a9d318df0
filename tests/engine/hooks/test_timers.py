"""What hooks do after a wait, with the waits shortened."""

import asyncio
import json

from robota.core.events import Notice
from tests.fake_api import says


def hook(event, command, matcher=""):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}


async def test_a_slow_hook_is_named_while_it_runs(start, api, project, monkeypatch):
    monkeypatch.setattr("robota.engine.hooks.runner._SLOW_SECONDS", 0.01)
    api.script(says("Done."))
    driver = start(hook("UserPromptSubmit", "until [ -e go ]; do sleep 0.01; done"))

    run = driver.engine.prompt("go")
    notice = await driver.until(Notice)
    (project / "go").touch()

    assert "is still running. It has 30 s in all." in notice.text
    assert (await run).status == "done"


async def test_a_user_who_stays_away_after_a_run_is_notified(start, api, project, monkeypatch):
    monkeypatch.setattr("robota.engine.hooks.sessions._IDLE_SECONDS", 0.01)
    api.script(says("Done."))
    driver = start(hook("Notification", "cat > part; mv part heard", "idle_prompt"))
    driver.engine.attend()

    await driver.ask()
    async with asyncio.timeout(30):
        while not (project / "heard").exists():
            await asyncio.sleep(0.01)

    assert json.loads((project / "heard").read_text())["notification_type"] == "idle_prompt"
