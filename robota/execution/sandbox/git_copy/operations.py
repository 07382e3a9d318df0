"""Carrying over an unfinished merge, rebase or bisect, without the programs that it would go on to run."""

import re

from robota.execution.sandbox.git_copy.folder import Folder
from robota.execution.sandbox.git_copy.plumbing import GitDirectory

STORED_COMMANDS = {
    "rebase-merge/git-rebase-todo": re.compile(rb"^[^\S\n]*(?:exec|x)\s.*", re.MULTILINE),
    "rebase-merge/strategy": re.compile(rb"\A(?!(?:ort|recursive)\n?\Z).+", re.DOTALL),
    "rebase-apply/apply-opt": re.compile(
        rb"\A(?!(?:\s*'(?:-[pC]\d+|--(?:ignore-)?whitespace[=\w-]*)')*\s*\Z).+", re.S
    ),
    "sequencer/opts": re.compile(
        rb"^.*(?:strategy\s*=(?! (?:ort|recursive)$)|include).*", re.I | re.MULTILINE
    ),
}


def disarmed(name: str, data: bytes, users: bytes) -> bytes:
    """`users` is the real file, whose commands are the user's own and stay."""
    if not (pattern := STORED_COMMANDS.get(name)):
        return data
    allowed, harmless = set(pattern.findall(users)), b"ort\n" if name.endswith("strategy") else b""
    return pattern.sub(lambda match: match[0] if match[0] in allowed else harmless, data)


def cuts_history(copy: Folder, real: GitDirectory) -> bool:
    """Whether `shallow` newly names a commit that the user has, whose parents git would then throw away."""
    added = set(copy.data("shallow").split()) - set(Folder(real.common).data("shallow").split())
    ids = [id.decode(errors="replace") for id in added]
    return not all(re.fullmatch(r"[0-9a-f]{40,64}", id) for id in ids) or bool(real.present(ids))
