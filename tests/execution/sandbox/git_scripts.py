"""Random git and file scripts, played on two equal repositories: one in the sandbox, one outside.

For a long run: python -m tests.execution.sandbox.git_scripts FIRST_SEED LAST_SEED
"""

import asyncio
import os
import random
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from robota.engine.sandboxing import confinement, finish_git_after_kill
from robota.execution.sandbox.backend import HostRules, MayDrop
from robota.execution.sandbox.choosing import pick_backend
from robota.permissions.gate import Gate
from robota.permissions.placement import Placement
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from robota.tools.toolbox import built_in
from tests.support import REPOSITORY

# With a fixed clock, equal commits have equal ids.
PRELUDE = "export GIT_EDITOR=true GIT_{AUTHOR,COMMITTER}_DATE='1700000000 +0000'; "
RULES = ("Edit(*.lock)", "Read(secret)")
SETUP = """git init -q -b main repo; cd repo
mkdir .claude; for f in a b c deps.lock secret .claude/notes; do seq 9 > $f; done; echo '*.log' > .gitignore
git add .; git commit -qm One; git branch one; git branch two
for f in deps.lock secret .claude/notes; do echo more >> $f; done; git commit -qam Two; git branch three
for hook in pre-commit post-checkout post-merge; do
    printf '#!/bin/sh\\necho %s >> hooks.log\\n' $hook > .git/hooks/$hook; chmod +x .git/hooks/$hook
done
git worktree add -q ../linked -b linked"""
STEPS = (
    *("echo {n} >> {file}", "sed -i 1s/.*/{n}/ {file}", "rm -f {file}", "echo {n} > new{n}", "git add -A"),
    *("echo {n} >> {file}; git add -A; git commit -qm C{n}",) * 5,
    *("git commit -q --amend --allow-empty -m A{n}", "git mv {file} moved{n}", "git reset -q --hard"),
    *("git switch -q {branch}", "git switch -q {branch}", "git switch -qc b{n}", "git switch -q -"),
    *("git switch -q --detach {branch}", "git branch -m renamed{n}", "git branch -D {branch}"),
    *("git merge -q {branch}", "git merge --abort", "git rebase -q {branch}", "git rebase --abort"),
    *("git add -A; git rebase --continue", "git cherry-pick {branch}^..{branch}", "git cherry-pick --abort"),
    *(
        "echo {n} >> {file}; git stash -q",
        "git stash -qu",
        "git stash pop -q",
        "git stash drop -q stash@{{1}}",
    ),
    *("git tag -a t{n} -m T", "git notes add -fm N{n}", "git branch -q --track f{n} {branch}"),
    *(
        "git bisect start HEAD one",
        "git bisect good",
        "git bisect reset",
        "git pack-refs --all",
        "git repack -qdl",
    ),
)
LOOK = """git for-each-ref; git symbolic-ref -q HEAD; git rev-parse HEAD; git ls-files -st; git stash list
git status | grep -v '^Your branch'; git config --get-regexp '^branch' | sort; git fsck --no-dangling
for ref in HEAD $(git for-each-ref --format='%(refname)' refs/heads)
do git reflog --format='%h %gs' $ref --; done
find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum
find $(git rev-parse --git-common-dir) -name '*.lock'"""


def plainly(tree, script):
    done = subprocess.run(["bash", "-c", PRELUDE + script], cwd=tree, capture_output=True, text=True)
    return done.returncode, done.stdout


class Confined:
    def __init__(self, tree):
        self.settings = load_settings(tree, Flags(mode="auto", deny=RULES))
        self.backend = pick_backend()
        self.gate = Gate(self.settings, built_in().kinds)
        self.backend.check(self.gate.workspace)

    async def run(self, script, *, is_killed=False):
        approved = Placement(confined=True, may_drop=MayDrop(refs=True, stashes=99))
        reach = replace(
            confinement(self.gate, self.settings, self.settings.modes["auto"], approved), network=False
        )
        run = self.backend.new_run(reach, HostRules(None, lambda *_: False, None))
        await run.start()
        done = subprocess.run(
            run.wrap(["bash", "-c", PRELUDE + script], self.settings.cwd), capture_output=True
        )
        if is_killed:
            os.kill(os.getpid(), signal.SIGKILL)
        return done.returncode, await run.finish()


def killed_after(tree, script):
    """The process that holds the sandbox dies before it has carried anything over, and another one starts."""
    argv = [sys.executable, "-m", __spec__.name, "kill", tree, script]
    assert subprocess.run(argv, cwd=REPOSITORY).returncode == -signal.SIGKILL
    finish_git_after_kill(tree)


def random_line(chance, *, may_drop=True):
    steps = [step for step in STEPS if may_drop or not any(word in step for word in ("-D", "pop", "drop"))]
    return "; ".join(
        step.format(
            n=chance.randrange(10**6),
            file=chance.choice("abc"),
            branch=chance.choice(["main", "one", "two", "three"]),
        )
        for step in chance.choices(steps, k=chance.randint(1, 4))
    )


def compare(folder, seed, lines, init=""):
    """`init` sets variables for `git init`. The user runs some lines, between those of two agents."""
    chance, played = random.Random(seed), []
    for side in ("inside", "outside"):
        (folder / side).mkdir()
        assert plainly(folder / side, f"set -e; {init} {SETUP}")[0] == 0
    agents = {name: Confined(folder / "inside" / name) for name in ("repo", "linked")}
    try:
        for number in range(lines):
            name, who = chance.choice([*agents]), chance.choice(["agent"] * 3 + ["user"])
            who = "killed" if number == lines // 2 else who
            line = random_line(chance, may_drop=who != "killed")
            inside, outside = folder / "inside" / name, folder / "outside" / name
            played.append(f"{who} in {name}: {line}")
            expected, _ = plainly(outside, line)
            if who == "agent":
                assert (got := asyncio.run(agents[name].run(line))) == (expected, []), (got, played)
            else:
                (plainly if who == "user" else killed_after)(inside, line)
            assert _look(inside) == _look(outside), played
    finally:
        for agent in agents.values():
            agent.backend.close()


def _look(tree):
    return plainly(tree, LOOK)[1].replace(str(tree.parent), "").splitlines()


if __name__ == "__main__":
    if sys.argv[1] == "kill":
        asyncio.run(Confined(Path(sys.argv[2])).run(sys.argv[3], is_killed=True))
    for each in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HOME"] = scratch = os.path.realpath(scratch)
            Path(scratch, ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
            compare(Path(scratch), each, lines=30)
