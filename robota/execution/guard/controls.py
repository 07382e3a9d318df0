"""Which changes to git's configuration are its everyday bookkeeping, and so need no approval."""

import os
import re
from collections import Counter

from robota.execution.changes.git_state import SECONDS, Control
from robota.system import git

# None of these names a program, a folder of hooks, or another file to read settings from.
_HARMLESS = re.compile(
    r"(branch|user|color|advice|status|rebase|rerere|pull|push|fetch|index|pack|extensions)\..*"
    r"|remote\.(pushdefault|.*\.(url|pushurl|fetch|push|tagopt|prune|promisor|partialclonefilter|gh-resolved))"
    r"|submodule\.(active|recurse|.*\.(url|active|branch))|lfs\.(repositoryformatversion|.*\.(access|locksverify))"
    r"|core\.(autocrlf|eol|safecrlf|filemode|ignorecase|quotepath|repositoryformatversion|sparsecheckout\w*)"
    r"|(commit|tag)\.gpgsign|merge\.(ff|conflictstyle)|init\.defaultbranch|(gc|maintenance)\.auto"
)


def is_bookkeeping(path: str, old: Control | None, new: Control | None) -> bool:
    """As when `git push -u` or `git remote add` writes the file."""
    if os.path.basename(path) not in ("config", "config.worktree") or not new or (old and old[0] != new[0]):
        return False
    before, after = old[1] if old else "", new[1]
    try:
        changed = (_settings(before) - _settings(after)) + (_settings(after) - _settings(before))
    except OSError:
        return False
    keys = (setting.partition("\n")[0] for setting in changed)
    return _comments(before) == _comments(after) and all(map(_HARMLESS.fullmatch, keys))


def _settings(text: str) -> Counter[str]:
    listed = git.run(["config", "--file", "-", "--list", "-z"], "/", SECONDS, stdin=os.fsencode(text))
    return Counter(os.fsdecode(listed).split("\0")[:-1])


def _comments(text: str) -> list[str]:
    return re.findall(r"(?m)^\s*[#;].*", text)
