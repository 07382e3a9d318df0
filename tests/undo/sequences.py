"""Random sequences of commands, saves, undos, redos and kills, each on a real tree of its own.

The invariant: an undo or a redo changes nothing that its preview did not list, and whatever it took off the
disk comes back by its reverse. Content that a command only moved is never taken off the disk at all.
"""

import os
import random
import shutil
import signal
from collections import Counter
from contextlib import suppress
from unittest.mock import Mock, patch

from robota.core.errors import UsageError
from robota.execution.changes import tree
from tests.support import git, write
from tests.undo.harness import Player, picture

FILES = ["a", "b", "c.log", ".env", "src/d", "src/e", "src/deep/f", "data/g", "data/h", "big", "new", "lib/i"]
FOLDERS = ["src", "src/deep", "data", "lib", "a"]
COMMANDS = [
    "echo {word} >> {file}",
    "echo {word} > {file}",
    "mkdir -p {folder} && echo {word} > {folder}/{word}",
    "rm {file}",
    "rm -r {folder}",
    "mv {file} {other}",
    "mv {folder} {word}",
    "mv {file} {word}; mv {other} {file}; mv {word} {other}",
    "cp -p {file} {other}",
    "chmod +x {file}",
    "ln -sfr {file} {other}",
    "rm -r {folder}; echo {word} > {folder}",
    "gzip {file}",
    "tar czf {word}.tgz {folder} && rm -r {folder}",
    "echo '{file}' >> .gitignore",
    "echo > .gitignore",
    "git add -A; git commit -m {word}",
    "git stash -u",
    "git stash pop",
    "git checkout other || git checkout main",
    "git reset --hard",
    "git clean -fdX",
    "git mv {file} {word}",
]
KEEPING = ["mv {file} {word}", "mv {folder} {word}", "mv ../outside {word}"]  # these destroy nothing
LARGE = 2_000  # stands for the limit on a file's size, so that thousands of sequences stay quick


def make_template(path):
    for name in FILES[:-2]:
        write(path / name, f"first {name}\n" * (LARGE if name == "big" else 1))
    write(path / ".gitignore", "*.log\n.env\ndata/\n")
    for command in ("init -q -b main --template=", "add .", "commit -qm first", "checkout -qb other"):
        git(path, *command.split())
    write(path / "a", "a on the other branch\n")
    git(path, "commit", "-qam", "second")
    git(path, "checkout", "-q", "main")
    return path


def files(root):
    return {name: value for name, value in picture(root).items() if value[1] is not False}


def contents(state):
    return {content for _, content in state.values()}


class Sequence:
    def __init__(self, seed, root):
        self.random, self.root, self.words = random.Random(seed), root, (f"w{n}" for n in range(10**6))
        self.player, self.story, self.checked = Player(root), [], Counter()

    def fill(self, template):
        pick = self.random.choice
        return template.format(
            word=next(self.words), file=pick(FILES), other=pick(FILES), folder=pick(FOLDERS)
        )

    def turn(self):
        self.player.prompt()
        for _ in range(self.random.randint(1, 3)):
            self.story.append(command := self.fill(self.random.choice(COMMANDS)))
            self.player.run(command, self.random.choice([self.save, *[lambda: None] * 4]), check=False)
            path = self.root / self.random.choice(FILES)
            plain = os.path.realpath(path) == str(path) and not (path.is_symlink() or path.is_dir())
            if self.random.random() < 0.3 and plain and path.parent.is_dir():
                self.story.append(f"Write {path.name}")
                self.player.write(path, next(self.words))

    def killed_turn(self):
        self.story.append(f"killed in: {(command := self.fill(self.random.choice(COMMANDS)))}")
        self.player.prompt()
        self.player.killed(
            lambda: self.player.run(command, lambda: os.kill(os.getpid(), signal.SIGKILL), False)
        )

    def move_and_undo(self):
        self.story.append(f"undone at once: {(command := self.fill(self.random.choice(KEEPING)))}")
        os.utime(write(self.root.parent / "outside", next(self.words)), (1, 1))
        self.player.prompt()
        self.player.run(command, check=False)
        before = contents(files(self.root))
        self.player.carry_out(self.player.preview())
        assert before <= contents(files(self.root)), "the only copy was removed"

    def save(self):
        self.story.append(f"user: {(command := self.fill(self.random.choice(COMMANDS[:4])))}")
        self.player.shell(command, check=False)

    def reverse(self, redo=False):
        player, chance = self.player, self.random.random
        try:
            reversal = player.preview(redo)
        except UsageError:
            return
        if chance() < 0.25:
            offered = (*reversal.files.steps, *reversal.files.doubtful)
            reversal = reversal.only([step.path for step in offered if chance() < 0.6])
        if chance() < 0.15:
            self.save()
        listed = {str(step.path.relative_to(self.root)) for step in reversal.files.steps}
        before, kill = files(self.root), self.random.randrange(25) if chance() < 0.25 else None
        self.story.append(f"{reversal.name} of {sorted(listed)}, kill: {kill}")
        if kill is None:
            player.carry_out(reversal)
        else:
            player.killed(lambda: player.carry_out(reversal), after=kill)
        after = files(self.root)
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        assert changed <= listed, f"{changed - listed} changed without being listed"
        self.checked.update(reversals=1, kills=kill is not None, files=len(changed))
        if gone := contents(before) - contents(after):
            self.bring_back(gone, redo=not redo)

    def bring_back(self, gone, redo):
        """A redo is reversed by undoing its turn, and that comes after the undoing of any later turns."""
        self.checked["reverses"] += 1
        while gone:
            reversal = self.player.preview(redo)
            offered = [step.path for step in (*reversal.files.steps, *reversal.files.doubtful)]
            self.story.append(f"back by {reversal.name}: {[path.name for path in offered]}")
            self.player.carry_out(reversal.only(offered) if offered else reversal.stepping_past())
            gone -= contents(files(self.root))
            assert not (gone and redo), f"{gone} did not come back"

    def play(self):
        moves = [self.turn] * 5 + [self.reverse] * 5 + [lambda: self.reverse(redo=True)] * 3
        moves += [self.save, self.killed_turn, self.move_and_undo, self.player.resume]
        self.turn()
        for _ in range(8):
            self.random.choice(moves)()


def play(seed, template, scratch):
    """Returns counts of what was checked. Odd seeds use the kernel's journal, and every fifth has no git."""
    root = scratch / "tree"
    shutil.copytree(template, root, symlinks=True, ignore=lambda *_: [".git"] * (seed % 5 == 0))
    limits = {"Journal": tree.Journal if seed % 2 else Mock(side_effect=OSError), "MAX_FILE_BYTES": LARGE}
    sequence = Sequence(seed, root)
    try:
        with patch.multiple(tree, **limits):
            sequence.play()
    except Exception as error:
        raise AssertionError("\n".join([f"Seed {seed}: {error!r}", *sequence.story])) from error
    finally:
        sequence.player.close()
        shutil.rmtree(root)
        with suppress(OSError):
            shutil.rmtree(sequence.player.log.directory)
    return sequence.checked
