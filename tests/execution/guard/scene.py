"""A project with a denied folder, and a real engine whose model runs the lines that a test gives it."""

import shlex
import subprocess
from dataclasses import dataclass, field

from robota.assemble import assemble
from robota.core.events import Answer, ApprovalRequested, Notice, Question
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from robota.system.paths import data_dir
from tests.fake_api import calls, says
from tests.support import git, write

RULE = "Edit(/migrations/**)"


def shell(directory, line):
    """As the user, in a terminal of their own."""
    return subprocess.run(
        ["bash", "-ec", line], cwd=directory, check=True, capture_output=True, text=True
    ).stdout


def hidden(line):
    """The same line, where the gate cannot read it: as in a script or a Makefile."""
    text = f"bytes.fromhex('{line.encode().hex()}')"
    code = f"import subprocess, sys; sys.exit(subprocess.call(['bash', '-ec', {text}]))"
    return f"python3 -S -c {shlex.quote(code)}"


def furnish(project):
    write(project / "migrations/001.sql", "".join(f"line {n}\n" for n in range(9)))
    write(project / "src/app.py", "app\n")
    write(project / ".gitignore", "ignored/\n.env\n")
    shell(project, "git add -A; git commit -qm start")
    return project


def changed_by(project, commit="HEAD"):
    return git(project, "diff-tree", "-r", "--root", "--name-only", "--no-commit-id", commit).split()


def displaced():
    """The content of each kept version, by its name."""
    files = (path for path in (data_dir() / "displaced").rglob("*") if path.is_file())
    return {"/".join(path.relative_to(data_dir()).parts[3:]): path.read_text() for path in files}


@dataclass
class Run:
    results: list = field(default_factory=list)
    notices: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    denials: tuple = ()

    @property
    def said(self):
        return "\n".join(self.notices)


async def play(api, project, *steps, mode="yolo", deny=(RULE,), choose=None, resume=None, **flags):
    """With `choose` someone is there, who approves every call and hands each other question to it."""
    steps = [calls("Bash", command=step) if isinstance(step, str) else step for step in steps]
    api.script(*steps, says("Done."))
    engine = assemble(load_settings(project, Flags(mode=mode, deny=tuple(deny), **flags)), resume=resume)
    run = Run()

    def listen(event):
        match event:
            case Notice(text):
                run.notices.append(text)
            case ApprovalRequested():
                engine.answer(event.id, Answer("yes"))
            case Question():
                run.questions.append(event)
                engine.answer(event.id, choose(event))
        run.results += [event.result] if hasattr(event, "result") else []

    engine.subscribe(listen)
    if choose:
        engine.attend()
    try:
        end = await engine.prompt("go")
    finally:
        await engine.close()
    assert end.status == "done", end.error
    run.denials = end.denials
    return run
