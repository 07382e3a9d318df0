"""Random sequences of commands, saves, undos, redos and kills, each on a real tree of its own.

The first invariant: an undo or a redo changes nothing that its preview did not list, and whatever it took off
the disk comes back by its reverse. Content that a command only moved is never taken off the disk at all, and
a database never gets another version's log.

The second: all that a command destroys comes back, git's state too, unless it was known beforehand as unkept,
which is what the sandbox makes read-only.
"""

import os
import random
import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import suppress
from unittest.mock import Mock, patch

from robota.core.errors import UsageError
from robota.execution.changes import tree
from tests.support import git, write
from tests.undo.harness import Player, git_picture, picture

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
    "git clean -fdx",
    "echo {word} > {file}; git add {file}; echo more >> {file}",
    "git stash && git stash pop; git checkout -- .",
    "git stash drop",
    "git commit --amend -am {word}",
    "git rebase --autostash other",
    "git rebase --abort || git merge --abort || git merge other",
    "git reset --hard HEAD~",
    "git branch -D other || git branch other",
    "yes {word} | head -c 5000 >> {file}",
]
KEEPING = ["mv {file} {word}", "mv {folder} {word}", "mv ../outside {word}"]  # these destroy nothing
LARGE = 2_000  # stands for the size of a large file, so that thousands of sequences stay quick
LITTLE_ROOM = 30_000  # for large and ignored files, so that some cannot be kept
DATABASE = ("app.db", "app.db-wal")


def make_template(path):
    for name in FILES[:-2]:
        write(path / name, f"first {name}\n" * (LARGE if name == "big" else 1))
    write(path / ".gitignore", "*.log\n.env\ndata/\napp.db*\n")
    for command in ("init -q -b main --template=", "add .", "commit -qm first", "checkout -qb other"):
        git(path, *command.split())
    write(path / "a", "a on the other branch\n")
    git(path, "commit", "-qam", "second")
    git(path, "checkout", "-q", "main")
    write(path / "b", "stashed by the user\n")
    git(path, "stash", "-q")
    write(path / "src/d", "staged by the user\n")
    git(path, "add", "src/d")
    return path


def files(root):
    return {name: value for name, value in picture(root).items() if value[1] is not False}


def contents(state):
    return {content for _, content in state.values()}


def database(state):
    return tuple(state.get(name, (0, b""))[1] for name in DATABASE)


class Sequence:
    def __init__(self, seed, root):
        self.random, self.root, self.words = random.Random(seed), root, (f"w{n}" for n in range(10**6))
        self.player, self.story, self.checked = Player(root), [], Counter()
        self.databases = {database({})}  # each state in which it has been
        self.server = None  # a connection that holds the database open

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

    def migrate(self):
        """A program writes to the database, and then closes it, crashes or runs on."""
        self.stop_server()
        ending = self.random.choice(["closes", "crashes", "runs on"])
        self.story.append(f"a migration, which {ending}")
        self.server = sqlite3.connect(self.root / "app.db", check_same_thread=False)
        self.server.executescript(
            f"pragma page_size=512; pragma journal_mode=wal; create table {next(self.words)}(x)"
        )
        left = {path: path.read_bytes() for path in self.root.glob("app.db*") if path.name in DATABASE}
        if ending != "runs on":
            self.stop_server()
        for path, data in left.items() if ending == "crashes" else ():
            path.write_bytes(data)

    def stop_server(self):
        if self.server:
            self.server = self.server.close()

    def migrating_turn(self):
        self.player.prompt()
        self.player.run("true", self.migrate)

    def job_turn(self):
        self.story.append(f"job: {(command := self.fill(self.random.choice(COMMANDS)))}")
        self.player.prompt()
        self.player.job(command, self.random.choice([self.save, lambda: None]))

    def round_trip(self):
        self.stop_server()
        self.story.append(f"there and back: {(command := self.fill(self.random.choice(COMMANDS)))}")
        self.player.prompt()
        before, git_before = files(self.root), self.git_state()
        self.player.run(command, check=False)
        unkept, then = self.player.monitor.unkept, files(self.root)
        reversal = self.player.preview()
        self.player.carry_out(
            reversal.only([it.path for it in (*reversal.files.steps, *reversal.files.doubtful)])
        )
        gone = {name for name, (_, content) in before.items() if content not in contents(files(self.root))}
        lost = {name for name in gone if not any(map((self.root / name).is_relative_to, unkept))}
        # With no room for the version that is there now, the old one waits until that is moved away.
        assert not lost - {name for name in then if "move the new" in str(reversal.not_covered)}, lost
        git_now = self.git_state()
        if git_now and reversal.files.skipped:  # then a new stash stays
            assert git_now.pop("stash").endswith(git_before.pop("stash"))
        assert git_now == git_before, "git's state did not come back"
        self.checked.update(
            round_trips=1, with_git=any(it.git for it in reversal.files.steps), unkept=bool(gone)
        )

    def git_state(self):
        return git_picture(self.root) | {"status": ""} if (self.root / ".git").exists() else None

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
        self.databases.add(database(files(self.root)))
        before, kill = files(self.root), self.random.randrange(25) if chance() < 0.25 else None
        self.story.append(f"{reversal.name} of {sorted(listed)}, kill: {kill}")
        if kill is None:
            player.carry_out(reversal)
        else:
            player.killed(lambda: player.carry_out(reversal), after=kill)
        after = files(self.root)
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        if database(before) != database(after):
            assert kill is not None or database(after) in self.databases, "the log is of another version"
            self.checked["databases"] += 1
        assert changed <= listed, f"{changed - listed} changed without being listed"
        self.checked.update(reversals=1, kills=kill is not None, files=len(changed))
        if gone := contents(before) - contents(after):
            self.bring_back(gone, redo=not redo)

    def bring_back(self, gone, redo):
        """A redo is reversed by undoing its turn, and that comes after the undoing of any later turns."""
        self.checked["reverses"] += 1
        self.stop_server()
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
        moves += [
            self.migrating_turn,
            self.migrating_turn,
            self.migrate,
            self.job_turn,
            *[self.round_trip] * 3,
        ]
        self.turn()
        for _ in range(8):
            self.databases.add(database(files(self.root)))
            self.random.choice(moves)()


def play(seed, template, scratch):
    """Returns counts of what was checked. Odd seeds use the kernel's journal, and every fifth has no git."""
    root = scratch / "tree"
    shutil.copytree(template, root, symlinks=True, ignore=lambda *_: [".git"] * (seed % 5 == 0))
    limits = {"Journal": tree.Journal if seed % 2 else Mock(side_effect=OSError), "LARGE_FILE_BYTES": LARGE}
    limits |= {"MAX_DATA_BYTES": LITTLE_ROOM} if seed % 3 == 0 else {}
    sequence = Sequence(seed, root)
    try:
        with patch.multiple(tree, **limits):
            sequence.play()
    except Exception as error:
        raise AssertionError("\n".join([f"Seed {seed}: {error!r}", *sequence.story])) from error
    finally:
        sequence.stop_server()
        sequence.player.close()
        shutil.rmtree(root)
        with suppress(OSError):
            shutil.rmtree(sequence.player.log.directory)
    return sequence.checked
