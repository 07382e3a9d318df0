"""The parent of one command: a separate small program, so that it can clean up however robota ends.

robota starts this program once, as the launcher, which forks a supervisor for each command.

A supervisor talks to robota over one socket. In: the argv, directory and environment, then nothing;
end-of-file means stop, and the kernel sends that even when robota is killed. Out, a line each: `started PID`
or `failed REASON`, then `exited CODE SURVIVOR`, then `ended` when the last of the command's processes has.

Given a command as its arguments, the program supervises just that: an MCP server. See `keep_server`.

A small process forks quickly, so this imports as little as it can, and nothing of robota.
"""

import marshal
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

GRACE_SECONDS = 1.0
_PARENT_CHECK_SECONDS = 0.5  # end-of-file does not come while a fork of robota holds the socket
_PR_SET_CHILD_SUBREAPER = 36

Processes = dict[int, tuple[int, int]]  # pid to parent and group, for the living only


def processes_from_proc() -> Processes:
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                state, parent, group = file.read().rpartition(b")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        if state != b"Z":
            table[int(name)] = int(parent), int(group)
    return table


def processes_from_ps() -> Processes:
    import subprocess

    argv = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat="]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return {
        int(pid): (int(parent), int(group))
        for pid, parent, group, state in rows
        if not state.startswith("Z") and int(pid) != ps.pid
    }


class Family:
    """A shell and everything that it started."""

    def __init__(self, shell: int, channel: int) -> None:
        self.shell = shell
        self.channel = channel
        self.code: int | None = None  # the shell's, once it has exited
        self.known: set[int] = set()  # remembered, since only Linux hands orphans to this process

    def members(self) -> set[int]:
        table = processes_from_proc() if os.path.exists("/proc/self/stat") else processes_from_ps()
        found = {pid for pid, (_, group) in table.items() if group == self.shell or pid in self.known}
        found.add(os.getpid())
        while children := {pid for pid, (parent, _) in table.items() if parent in found} - found:
            found |= children
        self.known = found - {os.getpid()}
        return self.known

    def is_alive(self) -> bool:
        """Collect the children that have ended, and say whether anything is left."""
        code, has_children = None, True
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.shell:
                    code = self.code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            has_children = False
        alive = has_children or _send(-self.shell, 0)
        if code is not None:
            _report(self.channel, f"exited {code} {min(self.members(), default=0) if alive else 0}")
        return alive

    def stop(self) -> None:
        self._signal(signal.SIGTERM, signal.SIGCONT)
        start = time.monotonic()
        # The last limit is for what cannot be killed: another user's process, or one stuck in the kernel.
        while (self.is_alive() or self.members()) and time.monotonic() < start + GRACE_SECONDS + 2:
            if time.monotonic() > start + GRACE_SECONDS:
                _send(-self.shell, signal.SIGKILL)
                self._signal(signal.SIGKILL)
            time.sleep(0.01)

    def _signal(self, *numbers: int) -> None:
        for pid in sorted(self.members()):
            for number in numbers:
                _send(pid, number)


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _report(channel: int, line: str) -> None:
    try:
        os.write(channel, f"{line}\n".encode(errors="replace"))
    except OSError:
        return  # robota is gone


def _orphan_adopter() -> Callable[[], object]:
    """Unless a supervisor calls this, a process that calls setsid and loses its parent is never found."""
    if sys.platform == "linux":
        try:
            import ctypes
        except ImportError:
            return lambda: None
        prctl = ctypes.CDLL(None).prctl
        return lambda: prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    return lambda: None


def _spawn(argv: list[bytes], directory: bytes, environment: dict[bytes, bytes]) -> int:
    os.chdir(directory)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    shell = os.posix_spawn(argv[0], argv, environment, setpgroup=0, setsigdef=ignored_by_python)
    os.chdir("/")
    return shell


def _signals() -> int:
    """A pipe that gets a byte, the signal's number, when a child ends or this process is asked to."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, frame: None)
    return signals


def supervise(channel: int, launcher: int) -> None:
    with open(channel, "rb", closefd=False) as requests:
        request = marshal.load(requests)
    signals = _signals()
    try:
        family = Family(_spawn(*request), channel)
    except (OSError, ValueError) as error:
        _report(channel, f"failed {error}")
        return
    try:
        _report(channel, f"started {family.shell}")
        while family.is_alive():
            ready = select.select([channel, signals], [], [], _PARENT_CHECK_SECONDS)[0]
            signalled = signals in ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}
            if channel in ready or signalled or os.getppid() != launcher:
                family.stop()
                break
    except BaseException:
        family.stop()
        raise
    _report(channel, "ended")


def keep_server(robota: int, argv: list[str]) -> None:
    """Run a program on our own pipes. All that it started ends with it, with robota, or on a signal."""
    signals = _signals()
    _orphan_adopter()()
    try:
        family = Family(_spawn(list(map(os.fsencode, argv)), b".", dict(os.environb)), channel=-1)
    except OSError as error:
        _report(2, f"{argv[0]}: {error.strerror}")
        return
    try:
        os.closerange(0, 2)  # or robota would not see the server close its ends
        while family.is_alive() and family.code is None and os.getppid() == robota:
            ready = select.select([signals], [], [], _PARENT_CHECK_SECONDS)[0]
            if ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}:
                break
        if code := family.code:
            _report(2, f"exit code {code}" if code > 0 else f"ended by signal {-code}")
    finally:
        family.stop()


def _fork_supervisor(channel: int, stdin: int, output: int, adopt_orphans: Callable[[], object]) -> None:
    launcher = os.getpid()
    if os.fork():
        return
    try:
        os.setsid()  # a session of its own, which has no terminal
        adopt_orphans()
        for target, source in enumerate((stdin, output, output)):
            os.dup2(source, target)
        for descriptor in (channel, stdin, output):
            os.set_inheritable(descriptor, False)
        supervise(channel, launcher)
    finally:
        os._exit(0)


def main(robota: int) -> None:
    """The launcher. A request on stdin is one byte that carries three descriptors."""
    requests, adopt_orphans = socket.socket(fileno=0), _orphan_adopter()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then collects the supervisors that end
    while os.getppid() == robota:
        if not select.select([requests], [], [], _PARENT_CHECK_SECONDS)[0]:
            continue
        if not (descriptors := socket.recv_fds(requests, 1, 3)[1]):
            return
        channel, stdin, output = descriptors
        try:
            _fork_supervisor(channel, stdin, output, adopt_orphans)
        except OSError as error:
            _report(channel, f"failed {error}")
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    if sys.argv[2:]:
        keep_server(int(sys.argv[1]), sys.argv[2:])
    else:
        main(int(sys.argv[1]))
