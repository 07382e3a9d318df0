"""Ignored and large files, databases, and what jobs change."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from robota.execution.changes import tree
from robota.undo import store
from tests.support import write
from tests.undo.harness import picture

# It ends without closing, as a killed server does, and so leaves its log behind.
CRASHING = """import os, sqlite3, sys
db = sqlite3.connect("app.db"); db.executescript("pragma journal_mode=wal;" + sys.argv[1]); os._exit(0)"""
FILL = "create table t(x); insert into t values (randomblob(3000000)); pragma wal_checkpoint(truncate);"


@pytest.fixture(autouse=True)
def files(project):
    write(project / ".gitignore", "data/\napp.db*\ndist/\n")
    write(project / "data/deep/rows.csv", "rows")
    write(project / "data/blob", os.urandom(3_000_000))
    write(project / "untracked", os.urandom(12_000_000))


def sql(script):
    return f"{sys.executable} -c '{CRASHING}' '{script}'"


def rows(project, tmp_path):
    """From a copy, since opening a database changes it."""
    copy = shutil.copytree(
        project, tmp_path / os.urandom(4).hex(), ignore=lambda *_: ["data", "untracked", ".git"]
    )
    with closing(sqlite3.connect(copy / "app.db")) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        return db.execute("select count(*) from t").fetchone()[0]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    "command",
    ["rm -rf data", "git clean -fdx", "printf x | dd of=data/blob conv=notrunc; mv untracked data/moved"],
)
def test_ignored_and_large_files_go_back_and_forth(session, project, command):
    before = picture(project)
    session.run(command)
    after = picture(project)
    session.resume()
    assert session.undo() == {}
    assert picture(project) == before
    assert session.undo(redo=True) == {}
    assert picture(project) == after
    assert session.notices == []


def test_a_large_file_survives_a_kill_and_its_copy_ends_with_the_session(session, project):
    before = picture(project)

    def work():
        session.run("touch untracked")
        session.run("rm -r data", lambda: os.kill(os.getpid(), 9))

    session.killed(work)
    session.run("rm untracked")
    session.undo()
    assert picture(project) == before
    session.close()
    assert not list(session.log.directory.glob("project-copy*"))


def test_data_past_the_limit_is_known_beforehand_and_builds_are_free(session, project, monkeypatch):
    monkeypatch.setattr(tree, "MAX_DATA_BYTES", 13_000_000)
    write(project / "dist/app.js", "built")
    write(project / "node_modules/x.js", "installed")
    session.run("rm -r dist node_modules")
    assert (session.monitor.unkept, session.notices) == ([project / "data"], [])
    session.run("rm -r data")
    assert "data/blob" in session.notices[0]


def test_a_session_full_of_large_files_still_covers_the_source(session, project, monkeypatch):
    session.run("echo 1 >> untracked")
    monkeypatch.setattr(store, "MAX_STORED_LARGE_BYTES", 0)
    session.prompt()
    before = picture(project)
    session.run("echo 2 >> untracked; echo x >> .gitignore")
    assert list(session.undo()) == ["untracked"]
    (project / "untracked").unlink()
    session.undo(redo=True)
    session.undo()
    assert picture(project) == before


def test_a_database_and_its_log_go_back_and_forth_together(session, project, tmp_path):
    session.shell(sql(FILL + "insert into t values (1);"))
    session.run(sql("delete from t; vacuum; pragma wal_checkpoint(truncate); insert into t values (1);"))
    assert session.carry_out(session.preview().only([project / "app.db-wal"])).changed == 0
    assert session.undo() == {}
    assert rows(project, tmp_path) == 2
    assert session.undo(redo=True) == {}
    assert rows(project, tmp_path) == 1


@pytest.mark.parametrize("cause", ["too large", "written since", "a log since"])
def test_where_one_part_of_a_database_stays_all_of_it_does(session, project, tmp_path, monkeypatch, cause):
    session.shell(sql(FILL + "insert into t values (1);" * (cause != "a log since")))
    if cause == "too large":
        monkeypatch.setattr(tree, "MAX_DATA_BYTES", 2_000_000)
    session.run(sql("delete from t; vacuum; pragma wal_checkpoint(truncate);"))
    if cause != "too large":
        session.shell(sql("insert into t values (1);"))
    before = picture(project)
    assert session.undo()
    assert picture(project) == before


def close_cleanly(project):
    """As any reader does, which folds the log into the database."""
    with closing(sqlite3.connect(project / "app.db")) as connection:
        connection.execute("select count(*) from t")


@pytest.mark.parametrize("commands", [1, 2])
def test_a_change_to_the_log_alone_goes_back_after_it_was_folded_in(session, project, tmp_path, commands):
    session.shell(sql(FILL + "insert into t values (1);"))
    close_cleanly(project)
    for statement in ("delete from t;", "insert into t values (1);")[:commands]:
        session.run(sql(statement))
        close_cleanly(project)
    assert session.undo() == {}
    assert rows(project, tmp_path) == 2
    close_cleanly(project)
    assert session.undo(redo=True) == {}
    assert rows(project, tmp_path) == commands - 1


def test_a_database_that_was_written_since_goes_back_only_if_it_is_picked(session, project, tmp_path):
    session.shell(sql(FILL + "insert into t values (1);"))
    session.run(sql("delete from t;"))
    session.shell(sql("insert into t values (1);"))
    close_cleanly(project)
    preview = session.preview()
    assert not preview.files.steps
    session.carry_out(preview.only([step.path for step in preview.files.doubtful]))
    assert rows(project, tmp_path) == 2


def test_a_turn_stays_next_until_its_open_database_has_gone_back(session, project, tmp_path):
    session.shell(sql(FILL + "insert into t values (1);"))
    with closing(sqlite3.connect(project / "app.db")) as server:
        server.execute("select count(*) from t").fetchall()
        session.run(sql("delete from t;") + "; touch made")
        assert session.undo() and not (project / "made").exists()
    assert session.undo() == {}
    assert rows(project, tmp_path) == 2


@pytest.mark.parametrize("opened", ["before", "after"])
def test_a_file_that_a_program_holds_open_is_left_and_named(session, project, opened):
    session.run("echo x >> data/deep/rows.csv")
    early = session.preview()
    with (project / "data/deep/rows.csv").open("ab") as file:
        holder = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with holder:
        said = session.undo() if opened == "before" else session.carry_out(early).left_alone
    assert f"cat (process {holder.pid})" in str(said)
    assert (project / "data/deep/rows.csv").read_text() == "rowsx\n"
    assert session.undo() == {}


def test_a_job_is_covered_and_what_may_be_the_users_waits_to_be_picked(session, project):
    write(project / "notes", "old")
    session.job("rm data/deep/rows.csv", lambda: write(project / "notes", "the user's"))
    assert [(it.path.name, it.status) for it in session.changes()] == [
        ("rows.csv", "deleted"),
        ("notes", "modified"),
    ]
    assert list(session.undo()) == ["notes"]
    assert [(project / name).read_text() for name in ("data/deep/rows.csv", "notes")] == [
        "rows",
        "the user's",
    ]


def test_a_commit_made_while_a_job_ran_is_not_undone_unasked(session, project):
    session.job("git add .gitignore; git commit -m mine")
    assert list(session.undo()) == [".git"]
    session.shell("git rev-parse HEAD")


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("command", ["rm button.js; echo new > Button.js", "mv button.js x; mv x Button.js"])
def test_a_name_that_changed_its_case_comes_back(session, project, command):
    """It holds on any disk, and is at stake on one that ignores case, as a Mac's does."""
    write(project / "button.js", "old")
    before = picture(project)
    session.run(command)
    assert session.undo() == {}
    assert picture(project) == before
