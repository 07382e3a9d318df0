"""The parent of one program: a separate small one, so that it can clean up however robota ends.

robota starts this file once, as the launcher, which forks a supervisor for each program.

A supervisor talks to robota over one socket. In: the argv, directory, environment and user namespace;
then end-of-file means stop, and the kernel sends that even when robota is killed. Out, a line each:
`started PID` or `failed REASON`, then `exited CODE SURVIVOR`, then `ended` when the last process has.

A small process forks quickly, so this imports as little as it can, and nothing of robota.
"""

import fcntl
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
_ORPHAN_CHECK_SECONDS = 0.05  # no signal tells of the end of another's child
_PR_SET_CHILD_SUBREAPER = 36
_NS_GET_PARENT = 0xB702
_OOM_SCORE = "/proc/self/oom_score_adj"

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


def _children_of(parent: int) -> set[int]:
    try:
        with open(f"/proc/{parent}/task/{parent}/children", "rb") as file:
            return set(map(int, file.read().split()))
    except OSError:  # not every kernel has that list
        return {pid for pid, (each, _) in processes_from_proc().items() if each == parent}


def _is_within(pid: int, namespace: int) -> bool:
    """Whether the process is in this user namespace, or in one below it."""
    opened = []
    try:
        opened.append(os.open(f"/proc/{pid}/ns/user", os.O_RDONLY))
        while os.fstat(opened[-1]).st_ino != namespace:
            opened.append(fcntl.ioctl(opened[-1], _NS_GET_PARENT))
    except OSError:
        return False
    finally:
        for descriptor in opened:
            os.close(descriptor)
    return True


class Family:
    """A program and everything that it started."""

    def __init__(self, leader: int, channel: int, namespace: tuple[int, int] | None = None) -> None:
        self.leader = leader  # of its process group
        self.namespace = namespace  # of a confined program: its inode, and who adopts its orphans
        self.has_children = True
        self.channel = channel
        self.known: set[int] = set()  # remembered, since only Linux hands orphans to this process

    def orphans(self) -> set[int]:
        """Those in a sandbox, which its own process 1 adopts."""
        if not self.namespace:
            return set()
        inode, reaper = self.namespace
        seen: set[int] = set()
        while new := _children_of(reaper) - seen:  # one may fork and end while it is being looked at
            if ours := {pid for pid in new if _is_within(pid, inode)}:
                return ours
            seen |= new
        return set()

    def members(self) -> set[int]:
        table = processes_from_proc() if os.path.exists("/proc/self/stat") else processes_from_ps()
        found = {pid for pid, (_, group) in table.items() if group == self.leader or pid in self.known}
        found |= {os.getpid(), *self.orphans()}
        while children := {pid for pid, (parent, _) in table.items() if parent in found} - found:
            found |= children
        self.known = found - {os.getpid()}
        return self.known

    def is_alive(self) -> bool:
        """Collect the children that have ended, and say whether anything is left."""
        code = None
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.leader:
                    code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            self.has_children = False
        alive = self.has_children or _send(-self.leader, 0) or bool(self.orphans())
        if code is not None:
            _report(self.channel, f"exited {code} {min(self.members(), default=0) if alive else 0}")
        return alive

    def stop(self) -> None:
        self._signal(signal.SIGTERM, signal.SIGCONT)
        start = time.monotonic()
        # The last limit is for what cannot be killed: another user's process, or one stuck in the kernel.
        while (self.is_alive() or self.members()) and time.monotonic() < start + GRACE_SECONDS + 2:
            if time.monotonic() > start + GRACE_SECONDS:
                _send(-self.leader, signal.SIGKILL)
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


def _spawn(argv: list[bytes], directory: bytes, environment: dict[bytes, bytes], streams: list[int]) -> int:
    """`streams` are stdin, stdout and, unless it shares that pipe, stderr."""
    os.chdir(directory)
    os.putenv(b"PATH", environment.get(b"PATH", os.defpath.encode()))  # the search uses the caller's
    standard = (streams[0], streams[1], streams[-1])
    own_score = _swap_oom_score(b"1000")  # inherited, so when memory runs out the program goes before robota
    leader = os.posix_spawnp(
        argv[0],
        argv,
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(standard)],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
    )
    _swap_oom_score(own_score)
    os.chdir("/")
    for stream in streams:
        os.close(stream)  # or robota would not see the program close its ends
    return leader


def _swap_oom_score(score: bytes) -> bytes:
    try:
        with open(_OOM_SCORE, "r+b", buffering=0) as file:
            before = file.read()
            os.pwrite(file.fileno(), score, 0)
    except OSError:
        return b"0"  # only Linux has one
    return before


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{os.fsdecode(error.filename)}: {error.strerror}".replace("\n", " ")
    return str(error)


def _signals() -> int:
    """A pipe that gets a byte, the signal's number, when a child ends or this process is asked to."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, frame: None)
    return signals


def supervise(channel: int, streams: list[int], launcher: int) -> None:
    with open(channel, "rb", closefd=False) as requests:
        argv, directory, environment, namespace = marshal.load(requests)
    signals = _signals()
    try:
        family = Family(_spawn(argv, directory, environment, streams), channel, namespace)
    except (OSError, ValueError) as error:
        _report(channel, f"failed {_explain(error)}")
        return
    try:
        _report(channel, f"started {family.leader}")
        while family.is_alive():
            seconds = _PARENT_CHECK_SECONDS if family.has_children else _ORPHAN_CHECK_SECONDS
            ready = select.select([channel, signals], [], [], seconds)[0]
            signalled = signals in ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}
            if channel in ready or signalled or os.getppid() != launcher:
                family.stop()
                break
    except BaseException:
        family.stop()
        raise
    _report(channel, "ended")


def _fork_supervisor(channel: int, streams: list[int], adopt_orphans: Callable[[], object]) -> None:
    launcher = os.getpid()
    if os.fork():
        return
    try:
        os.setsid()  # a session of its own, which has no terminal
        adopt_orphans()
        os.dup2(1, 0)  # /dev/null in place of the launcher's socket, which must close when the launcher dies
        for descriptor in (channel, *streams):
            os.set_inheritable(descriptor, False)
        supervise(channel, streams, launcher)
    finally:
        os._exit(0)


def main(robota: int) -> None:
    """The launcher. A request on stdin is one byte that carries a channel and a program's streams."""
    requests, adopt_orphans = socket.socket(fileno=0), _orphan_adopter()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then collects the supervisors that end
    while os.getppid() == robota:
        if not select.select([requests], [], [], _PARENT_CHECK_SECONDS)[0]:
            continue
        if not (descriptors := socket.recv_fds(requests, 1, 4)[1]):
            return
        requests.send(b".")  # robota may now close its copies
        channel, *streams = descriptors
        try:
            _fork_supervisor(channel, streams, adopt_orphans)
        except OSError as error:
            _report(channel, f"failed {error}")
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main(int(sys.argv[1]))
