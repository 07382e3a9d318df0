"""Process 1 of the session's namespaces. It holds them open, and does there what robota cannot do outside.

A request is a function's name with its arguments. The answer is a result and an error, perhaps with a socket.
No command can signal process 1. It ends, and the whole sandbox with it, when robota closes the channel.

It imports little and nothing of robota, since the first command waits for it.
"""

import ctypes
import marshal
import os
import signal
import socket
import sys
from collections.abc import Callable

_CLONE_NEWUSER = 0x10000000
_MS_REMOUNT, _MS_BIND = 32, 4096
_PR_SET_NAME = 15
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))


def _mount(source: str, place: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, place, kind))
    _checked(_libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options)))


def bind(source: str, place: str) -> None:
    _mount(source, place, flags=_MS_BIND)


def overlay(lower: str, upper: str, work: str, place: str) -> None:
    """It is volatile, or leaving the session would wait for the whole disk to be written out."""
    if os.path.isdir(mark := f"{work}/work/incompat/volatile"):  # by which the kernel refuses a second use
        for name in os.listdir(mark):
            os.remove(f"{mark}/{name}")
        os.rmdir(mark)
        os.rmdir(os.path.dirname(mark))
    lower, upper, work = (
        path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:") for path in (lower, upper, work)
    )
    options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"
    _mount("overlay", place, "overlay", options=options)


def refresh(*places: str) -> None:
    """An overlay remembers which names were absent, and would miss what the user has installed since."""
    for place in places:
        _mount("overlay", place, flags=_MS_REMOUNT)


def user_namespace(proc: str, users: str, groups: str) -> tuple[int, int]:
    """A new one with these maps. Returns the descriptor that keeps it, and its inode."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if not (child := os.fork()):
            try:
                ours.close()
                _libc.unshare(_CLONE_NEWUSER)
                theirs.send(b".")
                theirs.recv(1)
            finally:
                os._exit(0)
        theirs.close()
        ours.recv(1)
        for name, lines in (("uid_map", users), ("gid_map", groups)):
            with open(f"{proc}/{child}/{name}", "wb", buffering=0) as file:
                file.write(lines.encode())
        descriptor = os.open(f"{proc}/{child}/ns/user", os.O_RDONLY)
    return descriptor, os.fstat(descriptor).st_ino


_REQUESTS: dict[str, Callable[..., "socket.socket | tuple[int, int] | None"]] = {
    "bind": bind,
    "overlay": overlay,
    "refresh": refresh,
    "user_namespace": user_namespace,
    "close": os.close,
    "socket": socket.socket,  # it stays in the network in which it was made, so robota needs no relay
}


def main(channel: socket.socket) -> None:
    _libc.prctl(_PR_SET_NAME, b"init", 0, 0, 0)  # so that `pgrep python` lists only what commands started
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then collects the orphans that end
    channel.send(b".")
    while request := channel.recv(65_536):
        name, *arguments = marshal.loads(request)
        try:
            result = _REQUESTS[name](*arguments)
        except OSError as error:
            channel.send(marshal.dumps((None, str(error))))
            continue
        if isinstance(result, socket.socket):
            with result:
                socket.send_fds(channel, [marshal.dumps((None, ""))], [result.fileno()])
        else:
            channel.send(marshal.dumps((result, "")))


if __name__ == "__main__":
    main(socket.socket(fileno=sys.stdin.fileno()))
