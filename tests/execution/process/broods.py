"""Commands that start processes which are hard to end, and ways to watch them."""

import asyncio
import sys

from robota.execution.process import supervisor
from tests.support import REPOSITORY, wait_until

processes = supervisor.processes_from_proc if sys.platform == "linux" else supervisor.processes_from_ps

# A plain child, one that ignores SIGTERM and, on Linux, a daemon that has left its session and its parent.
DAEMON = "(setsid env -i sleep 600 >/dev/null 2>&1 & echo $! >>pids);" if sys.platform == "linux" else ""
BROOD = f"sleep 600 & echo $! >>pids; (trap '' TERM; exec sleep 600) & echo $! >>pids; {DAEMON} touch ready"


def living(work):
    pids = set(map(int, (work / "pids").read_text().split()))
    assert len(pids) >= 2
    return pids & set(processes())


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


def program(directory, command):
    """The argv of a separate Python that makes one Bash call."""
    script = (
        f"import asyncio, pathlib, sys; sys.path.insert(0, {str(REPOSITORY)!r});"
        "from tests.tools.calling import Caller;"
        "print(asyncio.run(Caller(pathlib.Path(sys.argv[1]))('Bash', command=sys.argv[2])).text)"
    )
    return [sys.executable, "-c", script, str(directory), command]
