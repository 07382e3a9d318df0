"""What a git command would destroy, as far as its words tell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from robota.shell.lines import Command
from robota.shell.syntax import Word
from robota.shell.wrappers import split_git

_ALL_STASHES = 1_000_000
_LOSE_WORK = {  # by subcommand: the options or words with which it can destroy the user's work
    "branch": "-D -M -C -f --force",
    "checkout": "-B",
    "switch": "-C --force-create",
    "tag": "-d -f --delete --force",
    "stash": "drop clear",
    "reflog": "expire delete drop",
    "notes": "remove prune -f --force",
    "gc": "--prune",
    "repack": "-a -d",
    "clean": "-x -X",
}


@dataclass(frozen=True, slots=True)
class GitCommand:
    loses: str  # why the user is asked first; empty if it destroys no work
    drops_refs: bool  # it says that it deletes or replaces a branch or a tag
    drops_stashes: int  # how many, at most


def read_git(command: Command) -> GitCommand | None:
    """None if it is another program. Reading commands, such as `git branch -a`, are the caller's to tell."""
    if command.program != "git":
        return None
    _, rest = split_git(command.words[1:])
    verb, arguments = (rest[0].text, rest[1:]) if rest else ("", ())
    loses = _loses(verb, arguments)
    applies_stash = verb == "stash" and _has(arguments, "pop branch")
    stashes = _ALL_STASHES if loses and verb in ("stash", "reflog", "update-ref") else int(applies_stash)
    return GitCommand(loses, bool(loses) and verb in ("branch", "tag", "update-ref"), stashes)


def _loses(verb: str, arguments: Sequence[Word]) -> str:
    revisions = [word.text for word in arguments if not word.text.startswith("-")]
    if verb == "reset" and _has(arguments, "--hard --keep --merge") and revisions not in ([], ["HEAD"]):
        return "it can drop commits from the branch"
    if verb == "stash" and _has(arguments, "drop"):
        return "it can destroy work of yours, unlike `git stash pop`"
    if verb in ("prune", "update-ref") or _has(arguments, _LOSE_WORK.get(verb, "")):
        return "it can destroy work of yours"
    return ""


def _before_paths(arguments: Sequence[Word]) -> Sequence[Word]:
    texts = [word.text for word in arguments]
    # After an option, `--` may be that option's value, and then more options can follow.
    ends = (
        at for at, text in enumerate(texts) if text == "--" and not (at and texts[at - 1].startswith("-"))
    )
    return arguments[: next(ends, len(texts))]


def _has(arguments: Sequence[Word], listed: str) -> bool:
    """Whether one of the listed options is given, or a listed word comes first."""
    texts, names = [word.text for word in _before_paths(arguments)], listed.split()
    return any(text in names for text in texts[:1]) or any(_spells(t, name) for t in texts for name in names)


def _spells(text: str, option: str) -> bool:
    """Git takes any start of a long option, and short ones in a cluster."""
    if text.startswith("--"):
        start = text.partition("=")[0]
        return len(start) > 2 and option.startswith(start)
    cluster = re.match(r"-([^\WmXbc]*[mXbc]?)", text)  # after those letters comes a value
    return cluster is not None and any(option == f"-{letter}" for letter in cluster[1])
