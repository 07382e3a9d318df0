"""Telling that the sandbox stopped a command, whatever its exit code, and exactly how.

The output only says where to look. Each finding is then checked against the mounts or the kernel's counters.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from robota.execution.sandbox.backend import CommandResult
from robota.execution.sandbox.bubblewrap.home import PrivateHome
from robota.execution.sandbox.bubblewrap.layout import Layout, MountKind
from robota.execution.sandbox.bubblewrap.loopback import host_ports
from robota.execution.sandbox.findings import AbsentPath, BlockedPath, BlockedPort, Finding, Hint
from robota.system.paths import real, shorten

_READ_ONLY = re.compile(r"read-only file system|EROFS|resource busy|EBUSY|could not write config", re.I)
_DENIED = re.compile(r"permission denied|EACCES|no such file|ENOENT|not found|not accessible|not exist", re.I)
_OFFLINE = re.compile(r"unreach|resol|EAI_AGAIN|ENOTFOUND|not known|look ?up|unknown ?host|connect", re.I)
_REFUSED = re.compile(r"refused|couldn't connect|failed to connect", re.I)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,10}(?:port\W{1,2})?(\d{2,5})\b")
_PATH = re.compile(r"""['"‘`]([^'"‘’`\n]+)['"’`]|([^\s'"‘’`:,]*[/.][^\s'"‘’`:,]+)|: ([^\s:]+):""")
_IN_THE_HOME = re.compile(r"""(?:~|\$HOME"?|\$\{HOME\}"?)/([^\s'";&|<>()*?$`]+)""")
_LOOKS_AT_SOCKETS = re.compile(r"(?:^|[;&|(`\n])\s*(?:lsof|fuser)\b")
_SILENT_CHARACTERS = 40  # no more than the exit code
_FILE_TEST = re.compile(r"""(?:test|\[) +(?:! +)?-[fs] +["']?([^\s"';&|]+)""")


def of_files(result: CommandResult, layout: Layout) -> list[Finding]:
    findings = [*_file_causes(result, layout), *_mistaken_tests(result, layout)]
    if _LOOKS_AT_SOCKETS.search(result.command):
        text = "In the user's sandbox, lsof and fuser do not see into other commands. ps and pgrep work."
        findings.append(Hint(text))
    return findings


def of_the_home(
    result: CommandResult, layout: Layout, home: PrivateHome, hidden: Sequence[Path]
) -> Iterator[Finding]:
    """Where the private home differs from the real one, at a path that the command or an error names."""
    spelt = [real(Path.home() / name) for name in _IN_THE_HOME.findall(result.command.replace("\0", ""))]
    spelt += [real(name) for name in re.findall(rf"{re.escape(str(Path.home()))}/[\w./+@-]+", result.command)]
    errors = (line for line in result.output.splitlines() if _DENIED.search(line))
    for path in dict.fromkeys(
        [*spelt, *(path for line in errors for path in _paths(line, result.directory))]
    ):
        if layout.at(path) is not MountKind.HOME or any(path in each.parents for each in layout):
            continue
        name = shorten(path)
        if not os.path.lexists(home.stored(path)):
            if os.path.exists(path) and any(map(path.is_relative_to, hidden)):
                yield _hidden(path)
            elif os.path.exists(path):
                text = (
                    f"{name} exists, but the user's sandbox has a home of its own. The setting sandbox.read"
                )
                yield AbsentPath(f"{text} would show it.{_way_out(result)}", path)
        elif path in spelt and not home.is_untouched_copy(path):
            yield Hint(f"{name} is in the sandbox's own home. The user and the file tools do not see it.")


def of_network(
    result: CommandResult, has_proxy: bool, open_ports: Sequence[int], went_astray: bool
) -> Iterator[Finding]:
    """`open_ports` of the user's loopback answer inside. `went_astray`: a packet found no way out."""
    output = result.output
    if went_astray and (_OFFLINE.search(output) or (result.failed and len(output) < _SILENT_CHARACTERS)):
        how = "reaches other hosts only through its HTTP proxy, which a program here did not use"
        yield Hint(f"The user's sandbox {how if has_proxy else 'has no network'}.{_way_out(result)}")
    if _REFUSED.search(output) or result.failed or not output.strip():
        named = {int(port) for port in _LOCAL_PORT.findall(f"{result.command}\n{output}")}
        for port in sorted((named & host_ports()) - set(open_ports)) if named else []:
            rule = f" The rule WebFetch(domain:127.0.0.1:{port}) would allow it." if has_proxy else ""
            text = f"127.0.0.1:{port} is outside the user's sandbox, which has its own loopback.{rule}"
            yield BlockedPort(text, port)


def of_variables(result: CommandResult, withheld: Sequence[str], told: set[str]) -> Iterator[Finding]:
    """Those that it names. At the first failure, all: a program rarely says which one it missed."""
    text = f"{result.command}\n{result.output if result.failed else ''}"
    names = [name for name in withheld if name in text or (result.failed and name not in told)]
    if names:
        told.update(names)
        yield Hint(
            f"In case it matters: the user's sandbox withholds what looks secret in {', '.join(names)}. "
            "The user can pass a variable with the setting sandbox.passEnv."
        )


def _way_out(result: CommandResult) -> str:
    return (
        " If the task needs it, call Bash with outsideSandbox, and the user is asked."
        if result.can_ask
        else ""
    )


def _file_causes(result: CommandResult, layout: Layout) -> Iterator[Finding]:
    for line in result.output.splitlines():
        if _READ_ONLY.search(line):
            yield from _write_causes(line, result, layout)
        elif _DENIED.search(line):
            paths = _paths(line, result.directory)
            yield from (_hidden(path) for path in paths if layout.at(path) is MountKind.MASKED)
        elif "gpg failed to sign" in line or "Couldn't load public key" in line:
            yield Hint(f"Git signs commits here, and the user's sandbox hides the keys.{_way_out(result)}")


def _mistaken_tests(result: CommandResult, layout: Layout) -> Iterator[Finding]:
    """A masked file is a device, so that programs which load it only if it is a file carry on without it."""
    for name in _FILE_TEST.findall(result.command):
        if layout.get(path := real(result.directory / name)) is MountKind.MASKED and path.is_file():
            yield _hidden(path, " It exists, although `test -f` and `test -s` say no.")


def _write_causes(line: str, result: CommandResult, layout: Layout) -> Iterator[Finding]:
    paths = _paths(line, result.directory)
    if line.startswith("warning: unable to unlink") and MountKind.MASKED in map(layout.at, paths):
        return  # git's checkout of a hidden file, which robota completes afterwards
    if held := [path for path in paths if layout.at(path) in (MountKind.READ_ONLY, MountKind.MASKED)]:
        yield _read_only(held[0], layout, result)
    elif fixed := [path for path in paths if path in layout]:
        yield Hint(f"The user's sandbox fixes {shorten(fixed[0])} in place, as it holds a protected path.")


def _hidden(path: Path, remark: str = "", *, is_write: bool = False) -> BlockedPath:
    text = f"{shorten(path)} is hidden in the user's sandbox: a rule denies it, or it holds credentials."
    return BlockedPath(text + remark, path, "hidden", is_write)


def _read_only(path: Path, layout: Layout, result: CommandResult) -> BlockedPath:
    name, git_limit = shorten(path), result.git_limit
    if layout.at(path) is MountKind.MASKED:
        return _hidden(path, is_write=True)
    if ".git" in path.parts:
        limit = f".git is read-only for this line: {git_limit}" if git_limit else f"{name} is read-only"
        return BlockedPath(f"In the user's sandbox, {limit}.{_way_out(result)}", path, "git")
    if any(layout.get(parent) is MountKind.WRITABLE for parent in path.parents):
        text = f"{name} is read-only in the user's sandbox: it is protected, or a rule denies changing it."
        return BlockedPath(text, path, "protected")
    text = f"{name} is outside the workspace, so it is read-only in the user's sandbox.{_way_out(result)}"
    return BlockedPath(text, path, "outside the workspace")


def _paths(line: str, directory: Path) -> list[Path]:
    """What looks like a path in an error message, the last first: a program's own name comes early."""
    names = ["".join(groups) for groups in _PATH.findall(line[:2000].replace("\0", ""))]
    return [real(directory / name) for name in reversed(names)]
