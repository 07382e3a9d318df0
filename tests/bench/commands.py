"""A turn that runs a command, which for robota includes undo: beside the peers, and against the targets."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.bench.agents import AGENTS, label, play, present, turn_ms
from tests.bench.measure import against, in_turn, show, timed
from tests.support import git, write

TURNS = 30
THINKING_SECONDS = 2


class Figures(NamedTuple):
    turn: float
    later_turn: float  # without the first, in which undo copies the project
    memory: float


def figures(name, project):
    agent = AGENTS[name]
    write(project / "f", "")
    steps = [agent.shell(f"echo more {turn} >> f") for turn in range(TURNS)]
    api, finished = play(name, project, steps, agent.unasked)
    assert (project / "f").read_text().count("more") == TURNS, (name, api.last_data[-500:])
    return Figures(turn_ms(api.arrivals), turn_ms(api.arrivals[1:]), finished.megabytes)


def status_ms(project):
    return (
        timed(partial(subprocess.run, ["git", "status"], cwd=project, capture_output=True, check=True)) * 1000
    )


def fill(project, size):
    for number in range(size):
        write(project / f"d{number // 400}/e{number // 10}/{number}.py", f"line of file {number}\n" * 50)
    git(project, "add", ".")
    git(project, "commit", "-qm", "files")


def measure(project, size, names):
    """Each agent's figures in a project of that many files, and the time of `git status` there."""
    fill(project, size)
    *each, status = in_turn(
        [*(partial(figures, name, project) for name in names), partial(status_ms, project)]
    )
    medians = dict(zip(names, each, strict=True))
    for name, it in medians.items():
        remark = f"{it.later_turn:.1f} ms after the first, {it.memory:.0f} MB"
        show(f"{label(name)}: `echo more >> f` in {size:,} files", f"{it.turn:.1f} ms", remark)
    show(f"git status in {size:,} files", f"{status:.1f} ms")
    return medians["robota"], medians.get("pi"), status


def set_up_git():
    write(Path.home() / ".gitconfig", "[user]\nname = bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n")


class Turns(NamedTuple):
    first: float
    later: float


def first_and_later(project, thinks):
    agent = AGENTS["robota"]
    steps = [agent.shell(f"echo more {turn} >> f") for turn in range(TURNS)]
    api, _ = play("robota", project, steps, agent.unasked, thinks)
    return Turns(turn_ms(api.arrivals[:2]), turn_ms(api.arrivals[1:]))


def first_command(project):
    """What undo's copy costs, with a model that answers at once and with one that thinks first."""

    def show_turns(where, thinks):
        [turns] = in_turn([partial(first_and_later, project, thinks)], runs=3)
        show(
            f"{where}, after {thinks} s of thought",
            f"{turns.first:.0f} ms",
            f"later turns {turns.later:.1f} ms",
        )
        return turns.first

    set_up_git()
    write(project / ".gitignore", "data/\n")
    fill(project, 200)
    for number in range(20):
        write(project / f"data/{number}.bin", os.urandom(10**6) * 100)
    show_turns("200 files and 2 GB of ignored data", THINKING_SECONDS)
    shutil.rmtree(project / "data")
    fill(project, 20_000)
    show_turns("20,000 files", 0)
    against("the first command in 20,000 files", show_turns("20,000 files", THINKING_SECONDS), 400, "ms")


def report(project):
    set_up_git()
    names = present()
    ours, pi, _ = measure(project, 200, names)
    if pi:
        against("a turn in 200 files, against 1.25 times pi's", ours.turn, 1.25 * pi.turn, "ms")
    against("peak memory with 200 files", ours.memory, 55, "MB")
    ours, pi, status = measure(project, 20_000, names)
    if pi:
        against(
            "a turn in 20,000 files, against pi's and two git status", ours.turn, pi.turn + 2 * status, "ms"
        )
    against("peak memory with 20,000 files", ours.memory, 75, "MB")
