import json
import shlex

import pytest

from tests.support import write


class Hooks:
    """The user's own settings, which need no trust."""

    def __init__(self, home):
        self.settings, self._home = {"hooks": {}}, home
        self._log = home / "heard.jsonl"
        self.listen = f"cat >> {self._log}"  # a command that keeps its input

    def on(self, event, command, matcher=None, **more):
        """A dict is the JSON that the hook prints."""
        if isinstance(command, dict):
            command = f"printf %s {shlex.quote(json.dumps(command))}"
        group = {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}
        self.settings["hooks"].setdefault(event, []).append(group)
        self.set()

    def before(self, matcher=None, **output):
        self.on("PreToolUse", {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}, matcher)

    def set(self, **settings):
        self.settings |= settings
        write(self._home / ".robota/settings.json", self.settings)

    @property
    def heard(self):
        return list(map(json.loads, self._log.read_text().splitlines())) if self._log.exists() else []


@pytest.fixture
def hooks(home):
    return Hooks(home)
