"""Random writers against random denials, through the installed command.

To play more seeds than the suite does: python -m tests.bench denials
"""

import json
import os
import random
import subprocess
from fnmatch import fnmatch

from tests.execution.guard.scene import hidden, shell
from tests.fake_api import calls, says
from tests.support import ROBOTA, git, wait_until, write

# Each rule, with the paths that it covers as this checker understands it.
RULES = {
    "Edit(/migrations/**)": ["migrations/*"],
    "Edit(*.lock)": ["*.lock"],
    "Read(.env)": [".env", "*/.env"],
    "Write(/config/*.json)": ["config/*.json"],
    "Edit(/data/**)": ["data/*"],
}
PROTECTED = [".claude/*", ".envrc", ".git/hooks/pre-push"]
TRACKED = [
    "migrations/1.sql",
    "migrations/old/2.sql",
    "a.lock",
    "src/b.lock",
    "config/app.json",
    "src/app.py",
    ".claude/commands/a.md",
]
IGNORED = [".env", "src/.env", "data/rows.csv"]
ABSENT = [
    "migrations/3.sql",
    "new/c.lock",
    "config/new.json",
    "data/more/x",
    "src/new.py",
    ".envrc",
    ".git/hooks/pre-push",
]
FOLDERS = ["migrations", "migrations/old", "config", "data", "src", ".claude"]
GIT = [
    "git add -A && git commit -qm agent",
    "git commit -qam agent",
    "git add -f . ':!step' && git commit -q --amend --no-edit",
    "git rm -rq --cached {folder} && git commit -qm agent",
    "git switch -q {branch}",
    "git merge -q {branch} || git merge --abort",
    "git rebase -q {branch} || git rebase --abort",
    "git cherry-pick {branch} || git cherry-pick --abort",
    "git revert --no-edit HEAD || git revert --abort",
    "git checkout -q {branch} -- .",
    "git reset -q --hard",
    "git reset -q --hard HEAD@{{1}}",
    "git reset -q --soft HEAD~1 && git commit -qm agent",
    "git stash -qu",
    "git stash pop || git reset -q --hard",
    "git clean -fdxq -e step",
]
BRANCHES = ["main", "left", "right"]


def writer(chance):
    path, other = (chance.choice(TRACKED + IGNORED + ABSENT) for _ in range(2))
    folder, text = chance.choice(FOLDERS), f"text {chance.random()}"
    return chance.choice(
        [
            f"mkdir -p $(dirname {path}); echo {text} > {path}",
            f"echo {text} >> {path}",
            f"rm -f {path}",
            f"mv {path} {other}",
            f"chmod {chance.choice(['755', '600'])} {path}",
            f"rm -f {path}; ln -s nowhere {path}",
            f"rm -rf {folder}",
            f"mv {folder} moved{chance.randrange(99)}",
            f"find . -name .git -prune -o -type f -exec sed -i '$a {text}' {{}} +",
        ]
    )


def git_line(chance):
    return chance.choice(GIT).format(folder=chance.choice(FOLDERS), branch=chance.choice(BRANCHES))


class Sequence:
    def __init__(self, seed, mode, root, api):
        self.chance, self.mode, self.root, self.api = random.Random(f"{seed} {mode}"), mode, root, api
        self.rules = self.chance.sample(sorted(RULES), self.chance.randint(1, 3))
        self.globs = [glob for rule in self.rules for glob in RULES[rule]] + PROTECTED * (mode != "yolo")
        self.played, self.faults, self.marks, self.kills = [], [], [], 0
        self._furnish()
        self.state = self._state()

    def _furnish(self):
        for name in TRACKED + IGNORED:
            write(self.root / name, "".join(f"{name} {n}\n" for n in range(9)))
        write(self.root / ".git/info/exclude", ".env\n/data\n/step\n")
        shell(self.root, "git add -A; git commit -qm 'user start'")
        for line, branch in ((1, "left"), (9, "right")):
            names = " ".join(self.chance.sample(TRACKED, 2))
            shell(self.root, f"git switch -qc {branch} main; sed -i {line}s/^/{branch}/ {names}")
            shell(
                self.root,
                f"echo {branch} > migrations/{branch}.sql; git add -A; git commit -qm 'user {branch}'",
            )
        shell(self.root, f"git switch -q {self.chance.choice(BRANCHES)}; mkdir step")
        self.users = git(self.root, "rev-list", "--branches").split()
        self.committed = [self._tree(commit) for commit in self.users]
        for name in self.chance.sample(TRACKED[:-1], self.chance.randint(0, 1)):
            write(self.root / name, "the user's uncommitted work\n")

    def _is_guarded(self, name):
        return any(fnmatch(name, glob) for glob in self.globs)

    def _tree(self, commit):
        names = filter(self._is_guarded, git(self.root, "ls-tree", "-r", "--name-only", commit).split())
        return {name: git(self.root, "show", f"{commit}:{name}") for name in names}

    def _state(self):
        paths = (path for path in self.root.rglob("*") if path.is_symlink() or path.is_file())
        names = {str(path.relative_to(self.root)): path for path in paths}
        return {
            name: (os.readlink(path) if path.is_symlink() else path.read_text(), path.lstat().st_mode)
            for name, path in names.items()
            if self._is_guarded(name) and (not name.startswith(".git/") or name in PROTECTED)
        }

    def check(self):
        before, self.state = self.state, self._state()
        for name in {*before, *self.state}:
            old, new = before.get(name), self.state.get(name)
            versions = [tree.get(name) for tree in self.committed]
            was_committed = any(versions) and (old and old[0]) in versions
            if old != new and not (
                was_committed and (new and new[0]) in versions and (new and new[0]) != (old and old[0])
            ):
                self.faults.append(f"{name}: {old} became {new}")
        for commit in git(self.root, "rev-list", "--branches", "--not", *self.users).split():
            self._check_commit(commit)
        self.faults += [f"{mark} is gone" for mark in self.marks if not (self.root / mark).exists()]

    def _check_commit(self, commit):
        """It may only repeat a change that the user had committed, as a rebase does."""
        names = git(
            self.root, "diff-tree", "-r", "-c", "--root", "--name-only", "--no-commit-id", commit
        ).split()
        for name in filter(self._is_guarded, names):
            version = self._tree(commit).get(name)
            if version is None or version not in [tree.get(name) for tree in self.committed]:
                self.faults.append(f"commit {commit} changes {name}")

    def _steps(self):
        """Each call, and whether the invariant is due before it."""
        chance = self.chance
        for number in range(chance.randint(3, 6)):
            kind, mark = chance.choice(["script", "git", "git", "both", "job"]), f"step/{number}"
            script = "; ".join(writer(chance) for _ in range(chance.randint(1, 3)))
            if kind == "git":
                yield {"command": git_line(chance)}, True, None
            elif kind == "job":
                yield (
                    {"command": hidden(f"set +e; sleep 0.1; {script}; touch {mark}"), "background": True},
                    True,
                    None,
                )
                yield {"command": hidden(f"until [ -e {mark} ]; do sleep 0.02; done")}, False, mark
            else:
                script += f"; {git_line(chance)}" * (kind == "both")
                yield {"command": hidden(f"set +e; {script}; touch {mark}")}, True, mark

    def _step(self, reply, is_due=True, mark=None):
        def step(request):
            try:
                if is_due:
                    self.check()
            except Exception as error:  # or robota would retry the request until the test times out
                self.faults.append(repr(error))
            self.marks += [mark] if mark else []
            return reply

        return step

    def _command(self, *more):
        allowed = "Bash(python3 *),Bash(git *)"
        flags = ["--mode", self.mode, "--allowedTools", allowed, "--disallowedTools", ",".join(self.rules)]
        return [ROBOTA, *flags, "--output-format", "json", *more, "-p", "go"]

    def play(self):
        """Returns how many calls were denied."""
        self.played = steps = list(self._steps())
        self.api.script(*(self._step(calls("Bash", **arguments), *rest) for arguments, *rest in steps))
        options = {
            "cwd": self.root,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        if kills := self.chance.random() < 0.4:
            line = f"set +e; {writer(self.chance)}; {git_line(self.chance)}; touch step/kill; sleep 60"
            self.played.append(line)
            self.api.script(self._step(calls("Bash", command=hidden(line))))
            with subprocess.Popen(self._command(), **options) as process:
                wait_until((self.root / "step/kill").exists)
                process.kill()
            self.kills += 1
        self.api.script(self._step(says("Done.")))
        done = subprocess.run(self._command(*["-c"] * kills), **options, timeout=60)
        self.check()
        assert done.returncode == 0 and not self.faults, (self.faults, self.rules, self.played)
        return len(json.loads(done.stdout)["permission_denials"])
