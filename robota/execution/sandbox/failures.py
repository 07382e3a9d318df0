"""Telling from a command's output that the sandbox stopped it, whatever its exit code, and exactly how."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from robota.execution.sandbox.layout import Layout, View
from robota.execution.sandbox.loopback import host_ports
from robota.system.paths import real, shorten

_READ_ONLY = re.compile(r"read-only file system|EROFS|resource busy|EBUSY|could not write config", re.I)
_DENIED = re.compile(r"permission denied|EACCES|no such file|ENOENT|not found|not accessible", re.I)
_OFFLINE = re.compile(
    r"network is unreachable|ENETUNREACH|could(n't| not) resolve|name resolution|EAI_AGAIN|ENOTFOUND"
    r"|name or service not known|failed to lookup address",
    re.I,
)
_REFUSED = re.compile(r"refused|couldn't connect|failed to connect", re.I)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:port\W{1,2})?(\d{2,5})\b")
_PATH = re.compile(r"""['"‘`]([^'"‘’`\n]+)['"’`]|([^\s'"‘’`:,]*[/.][^\s'"‘’`:,]+)|: ([^\s:]+):""")
_LOOKS_FOR_PROCESSES = re.compile(r"(?:^|[;&|(\n])\s*(?:ps|pgrep|pkill|killall|lsof|fuser)\b")
_FILE_TEST = re.compile(r"""(?:test|\[) +(?:! +)?-[fs] +["']?([^\s"';&|]+)""")
_WAY_OUT = "If the task needs it, call Bash with outsideSandbox, and the user is asked."


def file_causes(output: str, layout: Layout, directory: Path, git_limit: str) -> Iterator[str]:
    """`git_limit` says why this line may not write git's data, and is empty if it may."""
    for line in output.splitlines():
        if _READ_ONLY.search(line):
            yield from _write_causes(line, _paths(line, directory), layout, git_limit)
        elif _DENIED.search(line):
            for path in _paths(line, directory):
                if layout.at(path) is View.MASKED:
                    yield _hidden(path)
        elif "gpg failed to sign" in line or "Couldn't load public key" in line:
            yield f"Git signs commits here, and the user's sandbox hides the keys. {_WAY_OUT}"


def mistaken_tests(command: str, layout: Layout, directory: Path) -> Iterator[str]:
    """A masked file is a device, so that programs which load it only if it is a file carry on without it."""
    for name in _FILE_TEST.findall(command):
        if layout.get(path := real(directory / name)) is View.MASKED and path.is_file():
            yield f"{_hidden(path)} It exists, although `test -f` and `test -s` say no."


def network_causes(
    command: str, output: str, failed: bool, has_proxy: bool, open_: Sequence[int]
) -> Iterator[str]:
    """For a command that does not share the host's network. `open_` are host ports that answer inside."""
    if _OFFLINE.search(output):
        how = "reaches other hosts only through its HTTP proxy, which this program did not use"
        yield f"The user's sandbox {how if has_proxy else 'has no network'}. {_WAY_OUT}"
    if _REFUSED.search(output) or failed or not output.strip():
        named = {int(port) for port in _LOCAL_PORT.findall(f"{command}\n{output}")}
        ports = sorted((named & host_ports()) - set(open_)) if named else []
        for port in ports:
            rule = f" The rule WebFetch(domain:127.0.0.1:{port}) would allow it." if has_proxy else ""
            yield f"127.0.0.1:{port} is outside the user's sandbox, which has its own loopback.{rule}"
        if not ports and _REFUSED.search(output) and "onnect" in output:
            yield "In the user's sandbox, localhost has only the servers that this session started."


def process_causes(command: str, output: str) -> Iterator[str]:
    if "No such process" in output or _LOOKS_FOR_PROCESSES.search(command):
        yield (
            "In the user's sandbox a command sees only its own processes. "
            "To end a job, run `kill PID` as a call of its own."
        )


def _write_causes(line: str, paths: Sequence[Path], layout: Layout, git_limit: str) -> Iterator[str]:
    if held := [path for path in paths if layout.at(path) is not View.WRITABLE]:
        yield _read_only(held[0], layout, git_limit)
        if "unable to unlink" in line:
            yield "Git could not update it, so it may now show as changed. Do not commit that change."
    elif re.search("read-only|EROFS", line, re.I):
        yield "In the user's sandbox only the workspace and /tmp are writable, less protected paths."
    elif fixed := [path for path in paths if path in layout]:
        yield f"The user's sandbox fixes {shorten(fixed[0])} in place, as it holds a protected path."


def _hidden(path: Path) -> str:
    return f"{shorten(path)} is hidden in the user's sandbox: a rule denies it, or it holds credentials."


def _read_only(path: Path, layout: Layout, git_limit: str) -> str:
    name = shorten(path)
    if layout.at(path) is View.MASKED:
        return _hidden(path)
    if ".git" in path.parts:
        if not git_limit or {"hooks", "config", "config.lock", "worktrees", "modules"} & set(path.parts):
            return f"In the user's sandbox, git's configuration and hooks are read-only: {name}. {_WAY_OUT}"
        return f"In the user's sandbox, .git is read-only for this line: {git_limit}. {_WAY_OUT}"
    if any(layout.get(parent) is View.WRITABLE for parent in path.parents):
        return f"{name} is read-only in the user's sandbox: it is protected, or a rule denies changing it."
    return f"{name} is outside the workspace, so it is read-only in the user's sandbox. {_WAY_OUT}"


def _paths(line: str, directory: Path) -> list[Path]:
    """What looks like a path in an error message, the last first: a program's own name comes early."""
    names = ["".join(groups) for groups in _PATH.findall(line[:2000].replace("\0", ""))]
    return [real(directory / name) for name in reversed(names)]
