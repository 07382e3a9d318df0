"""Telling from a command's output that the sandbox stopped it, whatever its exit code, and exactly how."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from robota.execution.sandbox.backend import CommandResult
from robota.execution.sandbox.bubblewrap.layout import Layout, MountKind
from robota.execution.sandbox.bubblewrap.loopback import host_ports
from robota.execution.sandbox.findings import BlockedPath, BlockedPort, Finding, Hint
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


def diagnose(
    result: CommandResult, layout: Layout, network: bool | Literal["rules"], open_ports: Sequence[int]
) -> list[Finding]:
    """`open_ports` are those of the user's loopback that answer inside."""
    findings = [*_file_causes(result, layout), *_mistaken_tests(result, layout)]
    if network is not True and not result.is_running:
        findings += _network_causes(result, network == "rules", open_ports)
    return [*findings, *_process_causes(result)]


def _file_causes(result: CommandResult, layout: Layout) -> Iterator[Finding]:
    for line in result.output.splitlines():
        if _READ_ONLY.search(line):
            yield from _write_causes(line, _paths(line, result.directory), layout, result.git_limit)
        elif _DENIED.search(line):
            for path in _paths(line, result.directory):
                if layout.at(path) is MountKind.MASKED:
                    yield _hidden(path)
        elif "gpg failed to sign" in line or "Couldn't load public key" in line:
            yield Hint(f"Git signs commits here, and the user's sandbox hides the keys. {_WAY_OUT}")


def _mistaken_tests(result: CommandResult, layout: Layout) -> Iterator[Finding]:
    """A masked file is a device, so that programs which load it only if it is a file carry on without it."""
    for name in _FILE_TEST.findall(result.command):
        if layout.get(path := real(result.directory / name)) is MountKind.MASKED and path.is_file():
            yield _hidden(path, " It exists, although `test -f` and `test -s` say no.")


def _network_causes(result: CommandResult, has_proxy: bool, open_ports: Sequence[int]) -> Iterator[Finding]:
    output = result.output
    if _OFFLINE.search(output):
        how = "reaches other hosts only through its HTTP proxy, which this program did not use"
        yield Hint(f"The user's sandbox {how if has_proxy else 'has no network'}. {_WAY_OUT}")
    if _REFUSED.search(output) or result.failed or not output.strip():
        named = {int(port) for port in _LOCAL_PORT.findall(f"{result.command}\n{output}")}
        ports = sorted((named & host_ports()) - set(open_ports)) if named else []
        for port in ports:
            rule = f" The rule WebFetch(domain:127.0.0.1:{port}) would allow it." if has_proxy else ""
            text = f"127.0.0.1:{port} is outside the user's sandbox, which has its own loopback.{rule}"
            yield BlockedPort(text, port)
        if not ports and _REFUSED.search(output) and "onnect" in output:
            yield Hint("In the user's sandbox, localhost has only the servers that this session started.")


def _process_causes(result: CommandResult) -> Iterator[Finding]:
    if "No such process" in result.output or _LOOKS_FOR_PROCESSES.search(result.command):
        yield Hint(
            "In the user's sandbox a command sees only its own processes. "
            "To end a job, run `kill PID` as a call of its own."
        )


def _write_causes(line: str, paths: Sequence[Path], layout: Layout, git_limit: str) -> Iterator[Finding]:
    if held := [path for path in paths if layout.at(path) is not MountKind.WRITABLE]:
        yield _read_only(held[0], layout, git_limit)
        if "unable to unlink" in line:
            yield Hint("Git could not update it, so it may now show as changed. Do not commit that change.")
    elif re.search("read-only|EROFS", line, re.I):
        yield Hint("In the user's sandbox only the workspace and /tmp are writable, less protected paths.")
    elif fixed := [path for path in paths if path in layout]:
        yield Hint(f"The user's sandbox fixes {shorten(fixed[0])} in place, as it holds a protected path.")


def _hidden(path: Path, remark: str = "") -> BlockedPath:
    text = f"{shorten(path)} is hidden in the user's sandbox: a rule denies it, or it holds credentials."
    return BlockedPath(text + remark, path, "hidden")


def _read_only(path: Path, layout: Layout, git_limit: str) -> BlockedPath:
    name = shorten(path)
    if layout.at(path) is MountKind.MASKED:
        return _hidden(path)
    if ".git" in path.parts:
        limit = f".git is read-only for this line: {git_limit}"
        if not git_limit or {"hooks", "config", "config.lock", "worktrees", "modules"} & set(path.parts):
            limit = f"git's configuration and hooks are read-only: {name}"
        return BlockedPath(f"In the user's sandbox, {limit}. {_WAY_OUT}", path, "git")
    if any(layout.get(parent) is MountKind.WRITABLE for parent in path.parents):
        text = f"{name} is read-only in the user's sandbox: it is protected, or a rule denies changing it."
        return BlockedPath(text, path, "protected")
    text = f"{name} is outside the workspace, so it is read-only in the user's sandbox. {_WAY_OUT}"
    return BlockedPath(text, path, "outside the workspace")


def _paths(line: str, directory: Path) -> list[Path]:
    """What looks like a path in an error message, the last first: a program's own name comes early."""
    names = ["".join(groups) for groups in _PATH.findall(line[:2000].replace("\0", ""))]
    return [real(directory / name) for name in reversed(names)]
