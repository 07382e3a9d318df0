"""The command lines with which ripgrep lists and scans files."""

import re
from collections.abc import Sequence
from pathlib import Path

from robota.system import git
from robota.tools.search.scan import MAX_COLUMNS, Query
from robota.tools.search.walk import Tree

_SIMPLE_NAME = re.compile(r"[\w.*-]+", re.ASCII)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[pPuU]|\\x(?![0-7])")
# A lead byte that nothing continues, or a continuation that nothing leads.
_NOT_UTF8 = r"(?-u:[\xc0-\xff](?:[^\x80-\xbf]|$)|(?:^|[\x00-\x7f])[\x80-\xbf])"


def listing(program: str, tree: Tree, globs: Sequence[str], query: Query | None) -> list[str]:
    """Every file that fits the globs and matches the query, and perhaps others, in any order."""
    argv = [program, "--no-config", "--null", "--hidden", "--no-ignore-messages"]
    if not tree.ignoring:
        argv.append("--no-ignore")
    else:
        argv.append("--no-ignore-global")
        argv += [f"--ignore-file={tree.global_excludes}"] if tree.global_excludes else []
        argv += [] if git.working_tree(Path(tree.base)) else ["--no-require-git"]
    # A --glob would override the ignore files. A file type does not, but sees only the last part of a path.
    names = [re.sub(r"\*+", "*", glob.rpartition("/")[2]) for glob in globs]
    typed = names and all(_SIMPLE_NAME.fullmatch(name) and name.strip("*.") for name in names)
    if typed:
        argv += [*(f"--type-add=wanted:{name}" for name in names), "--type=wanted"]
    if query or not typed:  # it slows a listing by a fifth, and names in .git are dropped later anyway
        argv.append("--glob=!.git")
    argv += ["--files-with-matches", "--binary", *_matching(query)] if query else ["--files"]
    if query and _BEYOND_ASCII.search(query.pattern):  # a file in a code page spells that in other bytes
        argv += ["-e", _NOT_UTF8]
    return [*argv, "./"]


def scanning(program: str, query: Query, names: list[str]) -> list[str]:
    argv = [program, "--no-config", "--null", "--threads=1", "--text", "--no-mmap", "--with-filename"]
    if query.mode == "content":
        argv += ["--line-number", "--no-heading", "--no-context-separator", "--line-buffered"]
        argv += [f"--max-columns={MAX_COLUMNS}", "--max-columns-preview"]
        argv += [f"--before-context={query.before}"] if query.before else []
        argv += [f"--after-context={query.after}"] if query.after else []
        argv += ["--only-matching"] if query.only_matching else []
    else:
        argv += ["--count"] if query.mode == "count" else ["--count", "--max-count=1"]
    return [*argv, *_matching(query), *(f"./{name}" for name in names)]


def _matching(query: Query) -> list[str]:
    return ["--crlf", "--ignore-case" if query.ignore_case else "--case-sensitive", "-e", query.pattern]
