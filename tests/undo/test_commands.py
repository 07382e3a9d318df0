"""Undoing what shell commands changed."""

import asyncio
import os
import shutil

import pytest

from robota.execution.changes import tree
from robota.undo import store
from tests.support import git, write
from tests.undo.harness import Player, picture

pytestmark = pytest.mark.usefixtures("either_way")


@pytest.fixture
def files(project):
    for name in ("a.txt", "b.txt", "src/c.txt", "src/deep/d.txt", "tracked.log", 'odd\n"name\t'):
        write(project / name, f"{name}\r\nmixed\n")
    write(project / ".gitignore", "*.log\nbuild/\n")
    (project / "link").symlink_to("a.txt")
    git(project, "add", "-f", ".")
    git(project, "commit", "-qm", "first")
    write(project / "untracked.bin", b"\0\xff").chmod(0o600)
    write(project / "logs/ignored.log", "mine")
    write(project / "build/1/2/3/4/5/6/7/8/9/out", "mine")
    (project / "empty/inner").mkdir(parents=True)


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> a.txt; echo x > tracked.log; rm untracked.bin odd*",
        "mv src moved; mkdir -p new/deep; touch new/deep/e empty/inner/f logs/g",
        "chmod +x a.txt; chmod 644 untracked.bin",
        "ln -sf b.txt link; ln -s nowhere dangling",
        "rm link; echo x > link; ln -sf b.txt a.txt",
        "ln -f b.txt a.txt",
        "rm -r src; echo x > src",
        "rm a.txt; mkdir -p a.txt/x; echo x > a.txt/x/y",
        "mv src moved; ln -s moved src",
        "cp -p a.txt b.txt; touch -r a.txt b.txt",
        "git rm a.txt; git commit --amend -m b; git reflog expire --expire=now --all; git gc --prune=now",
        "rm -rf .git src a.txt",
    ],
)
def test_a_command_is_undone_and_redone_exactly(session, project, files, command):
    before = picture(project)
    session.run(command)
    after = picture(project)
    assert after != before
    assert all(step.by_command for step in session.plan().steps)
    session.resume()
    assert session.undo() == {}
    assert picture(project) == before
    assert session.undo(redo=True) == {}
    assert picture(project) == after


def test_a_file_that_lost_its_ignore_rule_is_never_deleted(session, project, files):
    session.run("echo > .gitignore; echo more >> logs/ignored.log; echo more >> build/1/2/3/4/5/6/7/8/9/out")
    session.undo()
    assert (project / "logs/ignored.log").read_text() == "mine"
    assert (project / "build/1/2/3/4/5/6/7/8/9/out").read_text() == "minemore\n"


def test_a_file_that_gained_an_ignore_rule_is_not_taken_for_deleted(session, project, files):
    session.run("echo '*.bin' >> .gitignore; echo x > build/new; git add -f logs/ignored.log")
    assert session.changed == [".gitignore"]


def test_what_the_user_changes_between_commands_is_theirs(session, project, files):
    session.run("echo x > a.txt")
    write(project / "b.txt", "user")
    write(project / "notes", "user")
    session.run("echo y > a.txt")
    assert [step.path.name for step in session.plan().steps] == ["a.txt"]


def test_a_change_that_keeps_size_and_time_is_seen_in_a_settled_file(session, project, files):
    session.run("sleep 0.1")
    session.run("touch -r a.txt .git/time; cat b.txt > a.txt; touch -r .git/time a.txt")
    assert session.changed == ["a.txt"]


def test_git_state_is_untouched_and_no_hook_filter_or_lock_matters(session, project, files, tmp_path):
    trap = write(tmp_path / "trap", f"#!/bin/sh\ntouch {tmp_path}/sprung\n")
    trap.chmod(0o755)
    write(project / ".gitattributes", "* text=auto eol=lf filter=trap ident\n")
    for key in ("filter.trap.clean", "filter.trap.smudge", "core.fsmonitor"):
        git(project, "config", key, str(trap))
    shutil.copy(trap, project / ".git/hooks/post-index-change")
    write(project / ".git/index.lock", "")
    before = picture(project, skip=None)
    session.run("echo x > a.txt")
    assert session.undo() == {}
    assert picture(project, skip=None) == before
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("submodule", [False, True])
def test_a_nested_repository_is_covered_and_keeps_its_git_directory(session, project, submodule):
    write(project / "inner/a", "old")
    for command in ("init -q", "add a", "commit -qm first"):
        git(project / "inner", *command.split())
    if submodule:
        git(project, "add", "inner")
    before = picture(project, skip=None)
    session.run("echo new > inner/a")
    session.undo()
    assert picture(project, skip=None) == before


def test_only_what_changed_is_kept_and_only_once(session, project, files):
    session.run("true")
    assert list(session.directory.glob("*")) == []
    session.run("echo same > a.txt; echo same > new")
    assert len(list(session.directory.iterdir())) == 2


def test_a_store_inside_the_project_does_not_record_itself(project, files, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(project / "data"))
    session = Player(project)
    session.run("echo x > a.txt")
    session.run("echo y > a.txt")
    session.close()
    assert set(session.changed) == {"a.txt"}


@pytest.mark.parametrize("place", ["no git", "below dotfiles", "inside a repository"])
def test_a_folder_that_is_no_repository_is_covered(project, place):
    folder = write(project / "work/a.txt", "mine").parent
    if place == "no git":
        shutil.rmtree(project / ".git")
    write(project / ".gitignore", "*\n" if place == "below dotfiles" else "out/\n")
    write(folder / "sub/b.txt", "mine too")
    session = Player(project, folder) if place == "below dotfiles" else Player(folder)
    session.run("rm -r a.txt sub; mkdir out; touch out/x")
    session.undo()
    session.close()
    assert [(folder / name).read_text() for name in ("a.txt", "sub/b.txt")] == ["mine", "mine too"]
    assert not (folder / "out").exists()


def test_a_folder_that_is_no_longer_ignored_is_covered_from_then_on(session, project, files):
    session.run("echo > .gitignore")
    session.prompt()
    session.run("rm -r build")
    session.undo()
    assert (project / "build/1/2/3/4/5/6/7/8/9/out").read_text() == "mine"


def test_a_write_through_a_hard_link_is_seen_under_both_names(session, project, files, tmp_path):
    session.run("true")
    session.run(f"ln b.txt {tmp_path}/outside; echo x >> {tmp_path}/outside")
    session.run("ln a.txt twin; echo x >> twin")
    assert session.changed == ["b.txt", "a.txt", "twin"]


def test_more_changes_than_the_kernel_queues_are_all_seen(session, project, files):
    session.run("true")
    session.run("for n in {1..9000}; do : > one; : > two; done; rm one two; echo x >> a.txt")
    assert session.changed == ["a.txt"]


def test_watches_may_overlap_and_have_writes_inside_them(session, project, files):
    before = picture(project)

    async def nested():
        async with session.watching():
            session.shell("echo 1 >> a.txt")
            await session.writing("a.txt", "2")
            await session.writing("b.txt", "2")
            async with session.watching():
                session.shell("echo 3 >> a.txt")
            session.shell("echo 4 > new")

    asyncio.run(nested())
    marks = {step.path.name: step.by_command for step in session.plan().steps}
    assert marks == {"a.txt": True, "b.txt": False, "new": True}
    assert session.undo() == {}
    assert picture(project) == before


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_FILES", "files are not ignored"),
        ("MAX_TOTAL_BYTES", "MB of files"),
        ("MAX_SECONDS", "takes over"),
        ("MAX_STORED_BYTES", "of undo data"),
    ],
)
def test_past_a_limit_there_is_one_notice_and_the_preview_says_so(session, files, monkeypatch, limit, cause):
    session.write("a.txt", "x")
    monkeypatch.setattr(store if limit == "MAX_STORED_BYTES" else tree, limit, 0)
    session.run("rm b.txt")
    session.run("true")
    [notice] = session.notices
    assert cause in notice
    assert session.preview().not_covered == (notice,)
    assert not session.directory.with_name("project-copy").exists()


def test_a_file_past_the_limit_is_named_at_once_and_left_alone(session, project, files):
    os.truncate(write(project / "large", ""), tree.MAX_DATA_BYTES + 1)
    session.run("echo x > a.txt")
    assert (session.notices, session.monitor.unkept) == ([], [project / "large"])
    session.run("echo small > large")
    assert "large cannot be undone" in session.notices[0]
    assert [step.path.name for step in session.plan().steps] == ["a.txt"]


def test_a_flood_of_new_files_does_not_cost_the_old_ones(session, project, files, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILES", 20)
    session.run("rm a.txt; touch new{1..30}")
    assert "cannot be undone: over 20 files" in session.notices[0]
    session.undo()
    assert (project / "a.txt").exists()


def test_a_store_that_cannot_be_written_gives_a_notice(session, files):
    write(session.directory, "a file in the way")
    session.run("true")
    assert "not what commands change" in session.notices[0]
