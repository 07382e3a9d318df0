"""What the sandbox adds to one command."""

import itertools
import statistics
from functools import partial

from robota.core.errors import UsageError
from robota.execution.sandbox.choosing import pick_backend
from tests.bench.measure import QuickApi, in_turn, run, show
from tests.fake_api import calls, says
from tests.support import git, write

COMMANDS = 15


def step_seconds(project, mode, command, *flags):
    """From one request to the next, with a command between. Each differs, or robota would stop the loop."""
    steps = [calls("Bash", command=f"{command} # {number}") for number in range(COMMANDS)]
    with QuickApi([*steps, says("done")]) as api:
        run(["robota", "-p", "go", "--mode", mode, "--base-url", api.url, *flags], project)
    assert b'"is_error":true' not in api.last_data.replace(b" ", b"")
    return statistics.median(after - before for before, after in itertools.pairwise(api.arrivals))


def report(project):
    try:
        pick_backend().check()
    except UsageError as error:
        print(f"  Skipped: {error}")
        return
    for number in range(5000):
        write(project / f"d{number % 20}/e{number % 500}/{number}.py", "pass\n")
    git(project, "add", ".")
    write(project / ".env", "")
    for what, command, *flags in (
        ("a command", "sh -c :"),
        ("a command, with Read(.env) denied", "sh -c :", "--disallowedTools", "Read(.env)"),
        ("a git command that writes", "git add d0/e0"),
    ):
        bare, confined = in_turn(
            [partial(step_seconds, project, m, command, *flags) for m in ("yolo", "auto")], runs=3
        )
        remark = f"{bare * 1000:.0f} ms, then {confined * 1000:.0f} ms"
        show(f"added to {what}, 5,000 files", f"{(confined - bare) * 1000:.0f} ms", remark)
