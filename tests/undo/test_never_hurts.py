"""Undo removes no only copy, says what it cannot do, and survives a kill."""

import fcntl
import mmap
import os
import shutil
import signal
import stat
import subprocess
import sys

import pytest

from robota.execution.changes import tree
from robota.undo import companions, restoring
from tests.support import REPOSITORY, git, write
from tests.undo.harness import Player, picture


@pytest.fixture(autouse=True)
def files(project):
    write(project / ".gitignore", ".env*\n*.local\ndata/\nnode_modules/\n")
    for name in ("a.txt", "b.txt", ".env", "config/app.local", "data/rows.csv", "node_modules/x/y.js"):
        write(project / name, f"{name}\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "first")


@pytest.fixture
def no_room_for_data(monkeypatch):
    monkeypatch.setattr(tree, "LARGE_FILE_BYTES", 1000)
    monkeypatch.setattr(tree, "MAX_DATA_BYTES", 0)


def test_ignored_files_come_back_and_stay_private(session, project):
    (project / ".env").chmod(0o600)
    (project / "config").chmod(0o700)
    session.write("feature.py", "pass")
    session.prompt("clean up")
    before = picture(project)
    session.run("git clean -fdX")
    preview = session.preview()
    assert preview.prompt == "clean up"
    assert "node_modules/ cannot be undone" in preview.not_covered[0]
    session.carry_out(preview)
    assert picture(project) == {k: v for k, v in before.items() if not k.startswith("node_")}
    stored = [session.log.directory, *session.log.directory.rglob("*")]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in stored)


def test_a_turn_that_could_have_changed_something_is_the_one_to_undo(session, project):
    session.write("feature.py", "pass")
    session.prompt("second")
    session.run("rm -r node_modules")
    assert (session.preview().prompt, session.plan().steps) == ("second", ())
    session.undo()
    assert [step.path.name for step in session.plan().steps] == ["feature.py"]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("commands", "kept"),
    [
        (["tar czf d.tgz data && rm -r data"], "d.tgz"),
        (["tar czf d.tgz data", "rm data/*"], "d.tgz"),
        (["tar czf a.txt data && rm -r data"], "a.txt"),
        (["tar czf n.tgz node_modules && rm -r node_modules"], "n.tgz"),
        (["gzip large"], "large.gz"),
        (["head -5 large > start; : > large"], "start"),
        (["mv data/rows.csv ."], "rows.csv"),
        (["mv ../download ."], "download"),
        (["rsync -a --remove-source-files ../download . || mv ../download ."], "download"),
        (["gzip < ../download > d.gz; rm ../download"], "d.gz"),
        (["cp -p ../down* .", "rm ../download"], "download"),
        (["cat data/rows.csv >> a.txt; rm data/rows.csv"], "a.txt"),
        (["cp data/rows.csv backup", "echo as long as it was before > data/rows.csv"], "backup"),
        (["tar czf d.tgz data", "sed -i s/rows/columns/ data/*"], "d.tgz"),
        (["mv ../download a.txt"], "a.txt"),
        (["mv ../download .", "mv download renamed"], "renamed"),
    ],
)
@pytest.mark.usefixtures("no_room_for_data")
def test_what_may_be_the_only_copy_is_left_unless_it_is_picked(session, project, commands, kept):
    write(project / "large", "line\n" * 1000)
    os.utime(write(project.parent / "download", "from elsewhere"), (1, 1))
    for command in commands:
        session.run(command)
    held = (project / kept).read_bytes()
    assert list(session.undo()) == [kept]
    assert (project / kept).read_bytes() == held
    session.carry_out(session.preview().only([project / kept]))
    assert picture(project).get(kept, (0, b""))[1] != held


@pytest.mark.parametrize("command", ["tar xf ../old.tar", "mkdir v && cp -a ../old v/"])
def test_what_was_unpacked_or_copied_with_its_dates_is_removed(session, project, command):
    os.utime(write(project.parent / "old", "from elsewhere"), (1, 1))
    session.shell("cd ..; tar cf old.tar old")
    before = picture(project)
    session.run(command)
    assert session.undo() == {}
    assert picture(project) == before


def test_a_clean_build_casts_no_doubt_on_generated_files(session, project):
    session.shell("echo dist/ >> .gitignore; mkdir dist; echo 1 > dist/1.js")
    session.run("echo x > generated.ts")
    session.run("rm -r dist; mkdir dist; echo 2 > dist/2.js")
    assert session.undo() == {}
    assert not (project / "generated.ts").exists()
    session.prompt()
    session.run("tar czf kept.tgz dist")
    session.run("rm -r dist; mkdir dist; echo 3 > dist/3.js")
    assert list(session.undo()) == ["kept.tgz"]


def test_undo_does_not_write_while_another_robota_has_the_lock(session, project, monkeypatch):
    monkeypatch.setattr(restoring, "LOCK_SECONDS", 0.02)
    session.write("a.txt", "agent")
    fcntl.flock(folder := os.open(project, os.O_RDONLY), fcntl.LOCK_EX)
    assert "keeps it locked" in session.carry_out(session.preview()).left_alone[0]
    os.close(folder)
    assert (project / "a.txt").read_text() == "agent"
    session.undo()
    assert (project / "a.txt").read_text() == "a.txt\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the journal")
def test_a_write_that_the_kernel_does_not_report_is_found_and_not_destroyed(session, project, monkeypatch):
    monkeypatch.setattr(tree, "SCAN_SHARE", 1e-9)
    monkeypatch.setattr(companions, "holders", lambda groups: {})  # as if another user's program had it open
    with (project / "a.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        session.run("echo x >> b.txt", lambda: mapped.write(b"A"))
        write(project / "saved", "by the user, after the command")
        assert "written unnoticed" in session.plan().skipped[0].reason
        assert [step.path.name for step in session.plan().steps] == ["b.txt"]
        preview = session.preview().only([project / "a.txt"])
        mapped.write(b"!")
        assert "changed after the preview" in session.carry_out(preview).left_alone[0]
    assert (project / "a.txt").read_text() == "A!txt\n"


@pytest.mark.usefixtures("no_room_for_data")
def test_a_loss_in_a_later_turn_protects_the_archive_too(session, project):
    session.run("tar czf d.tgz data")
    session.prompt()
    session.run("rm -r data")
    session.undo()
    assert session.undo() == {"d.tgz": "it may hold all that is left of data/rows.csv"}


@pytest.mark.parametrize(
    "command", ["mv .env .env.bak", "cp -p a.txt c.txt", "tar czf c.tgz config; rm -r config"]
)
def test_what_can_move_back_does(session, project, command):
    before = picture(project)
    session.run(command)
    assert session.undo() == {}
    assert picture(project) == before


def test_a_moved_file_stays_unless_it_gets_its_old_name_back(session, project):
    session.run("mv a.txt moved")
    preview = session.preview()
    assert "what was in a.txt" in session.carry_out(preview.only([project / "moved"])).left_alone[0]
    write(project / "a.txt", "the user's")
    assert len(session.carry_out(preview).left_alone) == 2
    assert set(session.undo()) == {"a.txt", "moved"}
    assert (project / "moved").read_text() == "a.txt\n"


def test_what_another_robota_wrote_is_not_this_turns(session, project):
    other = Player(project)

    def meanwhile():
        other.write("theirs", "x")
        other.write("b.txt", "over the command's line")

    session.run("echo x >> a.txt; echo x >> b.txt", meanwhile)
    other.close()
    assert session.undo() == {"b.txt": "another robota wrote to it too"}
    assert [(project / name).read_text() for name in ("a.txt", "theirs")] == ["a.txt\n", "x"]


def test_a_like_write_by_another_robota_just_before_does_not_hide_a_commands(session, project):
    other = Player(project)
    other.write("twin", "x")
    other.undo()
    other.close()
    write(project / "twin", "x")
    session.run("mv twin moved")
    session.undo()
    assert (project / "twin").read_text() == "x"


def test_an_undo_that_left_something_can_be_tried_again_or_stepped_past(session, project):
    session.write("first", "x")
    session.prompt("second")
    session.write("a.txt", "agent")
    session.write("b.txt", "agent")
    assert session.carry_out(session.preview().only([project / "b.txt"])).unfinished
    write(project / "a.txt", "user")
    assert session.undo() == session.undo() == {"a.txt": "it has changed since"}
    write(project / "a.txt", "agent")
    assert [step.path.name for step in session.plan().steps] == ["a.txt"]
    session.carry_out(session.preview().stepping_past())
    assert [step.path.name for step in session.plan().steps] == ["first"]


@pytest.mark.parametrize("finish", [True, False])
def test_an_undo_that_was_killed_can_be_finished_or_reversed(session, project, finish):
    session.shell("mkdir many; for n in {1..20}; do echo $n > many/$n; done")
    before = picture(project)
    session.run("sed -i s/$/x/ many/*")
    after = picture(project)
    session.killed(session.undo, ["os.rename"], after=7)
    assert session.notices == [
        "robota ended during /undo, with 7 of 20 files done. /undo finishes it, and /redo reverses it."
    ]
    assert session.undo(redo=not finish) == {}
    assert picture(project) == (before if finish else after)
    assert not finish or "Another /redo" in session.preview(redo=True).not_covered[0]


@pytest.mark.parametrize("fork", [False, True])
def test_a_command_during_which_robota_was_killed_is_undone_or_named(session, project, monkeypatch, fork):
    session.run("echo x > earlier")
    session.prompt()
    before = picture(project)

    def die():
        if fork:  # a fork has no copy of the project
            session.directory.with_name("project-copy").unlink()
        os.kill(os.getpid(), signal.SIGKILL)

    session.killed(lambda: session.run("rm a.txt; echo x > new", die))
    assert "robota ended during a command" in session.notices[0]
    assert "robota ended during a command" in session.preview().not_covered[0]
    session.undo()
    assert (picture(project) == before) != fork


@pytest.mark.parametrize("move", [shutil.copytree, shutil.move])
def test_in_a_copied_or_renamed_project_undo_acts_here(session, project, tmp_path, move):
    session.write("a.txt", "agent")
    session.write(outside := tmp_path.resolve() / "outside", "agent")
    session.root = move(project, project.with_name("elsewhere"))
    session.resume()
    assert "Only the files here change" in session.preview().not_covered[0]
    session.undo()
    assert (session.root / "a.txt").read_text() == "a.txt\n"
    assert outside.exists()
    assert not project.exists() or (project / "a.txt").read_text() == "agent"


def test_time_limits_no_longer_apply_once_the_command_has_run(session, project, monkeypatch):
    before = picture(project)
    session.run("rm -r a.txt b.txt config", lambda: monkeypatch.setattr(tree, "MAX_SECONDS", 0))
    session.undo()
    assert picture(project) == before


def test_a_rename_is_shown_as_one(session, project):
    write(project / "long", "1\n2\n3\n4\n")
    session.run("mv a.txt c.txt; mv long longer; echo 5 >> longer; rm b.txt; echo other > d.txt")
    assert [
        (it.status, it.old_path and it.old_path.name, it.path.name, it.added) for it in session.changes()
    ] == [
        ("deleted", None, "b.txt", 0),
        ("renamed", "a.txt", "c.txt", 0),
        ("added", None, "d.txt", 1),
        ("renamed", "long", "longer", 1),
    ]


ON_A_SMALL_DISK = """
import os, pathlib
from tests.undo.harness import Player
root = pathlib.Path(os.environ["XDG_DATA_HOME"], "project")
root.mkdir()
for number in range(24):
    (root / str(number)).write_bytes(os.urandom(10**6))
session = Player(root)
session.run("head -c 15000000 /dev/zero > 0")
assert "too little room" in session.notices[0], session.notices
"""


def test_on_a_small_disk_undo_gives_up_and_leaves_the_room_to_the_command(tmp_path):
    (disk := tmp_path.resolve() / "disk").mkdir()
    mount = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        'mount -t tmpfs -o size=41m x "$0" && "$@"',
        disk,
    ]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs unshare and a mount namespace")
    environment = os.environ | {"XDG_DATA_HOME": str(disk)}
    subprocess.run(
        [*mount, sys.executable, "-c", ON_A_SMALL_DISK], cwd=REPOSITORY, env=environment, check=True
    )
