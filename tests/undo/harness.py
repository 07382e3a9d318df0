"""A real session, recorder and undo on a real tree, with no model: a test plays the turns itself."""

import asyncio
import os
import signal
import subprocess
import sys
import traceback
from dataclasses import replace

from robota.core.messages import FileChange, ToolCall, UserMessage
from robota.core.modes import MODES
from robota.engine.actions.reversals import Reversals
from robota.engine.events import Events
from robota.engine.questions import Questions
from robota.engine.recording import Recorder
from robota.engine.watching.activity import Activity
from robota.engine.watching.enforcer import Enforcer
from robota.engine.watching.monitor import Monitor
from robota.execution.changes.added import AddedFolders
from robota.execution.changes.watcher import Watcher
from robota.permissions.gate import Gate
from robota.sessions.catalog import find_session
from robota.sessions.entries import Opened
from robota.sessions.session import Session
from robota.settings.resolved import Settings
from robota.shell.lines import read_line
from robota.system.atomic import write_atomically
from robota.system.paths import COPY_NAME


def picture(root, skip=".git"):
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in root.rglob("*")
        if skip not in path.parts
    }


def git_picture(root):
    """As git itself tells it."""
    questions = {
        "refs": "for-each-ref refs/heads refs/tags",
        "index": "ls-files --stage",
        "stash": "stash list --format=%H%x20%gs",
        "status": "--no-optional-locks status --porcelain",
    }
    found = {
        part: subprocess.run(["git", *words.split()], cwd=root, capture_output=True, text=True).stdout
        for part, words in questions.items()
    }
    unfinished = [name for name in ("MERGE_HEAD", "rebase-merge") if (root / ".git" / name).exists()]
    return found | {"HEAD": (root / ".git/HEAD").read_text(), "unfinished": unfinished}


class Player:
    def __init__(self, root, cwd=None):
        self.root, self.cwd, self.notices = root, cwd, []
        self._open(Session())
        self.prompt()

    def _open(self, log):
        self.log, self.directory, cwd = log, log.directory / "undo", self.cwd or self.root
        self.recorder, events = Recorder(log, self.root, self.notices.append), Events()
        enforcer = Enforcer(log, Questions(events.emit), events, lambda: False)
        self.watcher = Watcher(log.directory / COPY_NAME, self.root, cwd)
        added = AddedFolders(log.directory / COPY_NAME, self.root)
        self.monitor = Monitor(log, self.watcher, self.recorder, enforcer, added, tuple)
        self.reversals = Reversals(
            log, self.recorder, self.monitor.catch_up, lambda path: path.name != "secret", events.emit
        )
        if log.state.cwd != str(cwd):
            log.add(Opened(str(cwd), root=str(self.root)))
        self.notices += self.monitor.recover(lambda stored: self._activity()) + self.recorder.recover()
        if log.state.history.watching:
            asyncio.run(self.monitor.check())

    def _activity(self, line=None):
        gate = Gate(Settings(cwd=self.cwd or self.root, root=self.root), {})
        return Activity(ToolCall("id", "Bash", {}), lambda: gate.scope(MODES["yolo"]), line, undoable=True)

    def watching(self, line=None):
        return self.monitor.watching(self._activity(line))

    @property
    def state(self):
        return self.log.state

    @property
    def changed(self):
        return [
            os.path.relpath(data["path"], self.root)
            for data in self.state.history.everything
            if not data["git"]
        ]

    def close(self):
        self.watcher.close()
        self.log.close()

    def resume(self, fork=False):
        self.close()
        self._open(Session.resume(find_session(self.log.id), self.notices.append, fork=fork))

    def prompt(self, text="go"):
        self.log.add(UserMessage(text))

    def write(self, name, text, fails=False):
        asyncio.run(self.writing(name, text, fails))

    async def writing(self, name, text, fails=False):
        path, data = self.root / name, text.encode() if isinstance(text, str) else text
        await self.monitor.check()
        await self.recorder.will_write(
            FileChange(path, path.read_bytes() if path.exists() else None, data, "")
        )
        if not fails:
            write_atomically(path, data)

    def shell(self, command, check=True):
        subprocess.run(["bash", "-ec", command], cwd=self.cwd or self.root, check=check, capture_output=True)

    def run(self, command, meanwhile=lambda: None, check=True):
        line = read_line(command, str(self.cwd or self.root), os.environ)

        async def watched():
            async with self.watching(line):
                self.shell(command, check)
                await asyncio.to_thread(meanwhile)

        asyncio.run(watched())

    def job(self, command, meanwhile=lambda: None):
        """It changes things between two calls."""
        job = replace(self._activity(), undoable=False, is_job=True)

        async def watched():
            async with self.watching():
                self.monitor.follow(job)
            self.shell(command, check=False)
            await asyncio.to_thread(meanwhile)
            await self.monitor.end(job)

        asyncio.run(watched())

    def preview(self, redo=False):
        return asyncio.run(self.reversals.plan_redo() if redo else self.reversals.plan_undo())

    def plan(self):
        return self.preview().files

    def changes(self):
        return asyncio.run(self.reversals.changed_files())

    def carry_out(self, reversal):
        return asyncio.run(self.reversals.carry_out(reversal))

    def undo(self, redo=False):
        """Returns the reasons for what the preview left alone."""
        reversal = self.preview(redo)
        assert not (left := self.carry_out(reversal).left_alone), left
        return {item.path.name: item.reason for item in reversal.files.skipped}

    def killed(self, work, events=("open", "os.rename", "os.remove"), after=None):
        """Work in a process that gets SIGKILL, at its end or before one of these calls. Then resume."""
        self.close()
        if not (child := os.fork()):
            left = iter(range(after or 0))

            def count(event, arguments):
                if after is not None and event in events and next(left, None) is None:
                    os.kill(os.getpid(), signal.SIGKILL)

            try:
                self.resume()
                sys.addaudithook(count)
                work()
                os.kill(os.getpid(), signal.SIGKILL)
            finally:
                traceback.print_exc()
                os._exit(1)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        self.resume()
