"""Undo moves git's state back, and redo forward."""

import pytest

from tests.support import git, write
from tests.undo.harness import git_picture, picture

FORGET = "rm -rf .git/logs/HEAD .git/logs/refs/heads .git/ORIG_HEAD; git gc --prune=now"


@pytest.fixture(autouse=True)
def work(session, project):
    """Two branches that both changed `c`, a tag, two stashes, and work that is staged and unstaged."""
    session.shell("""
        git symbolic-ref HEAD refs/heads/main
        echo a > a; echo b > b; echo c > c; git add .; git commit -m first; git tag -a v1 -m v1
        git switch -c theirs; echo colleague > d; git add d; git commit -m colleague
        git switch -c clash; echo clash > c; git commit -am clash
        git switch main; echo mine > c; git commit -am mine
        echo older > a; git stash -m older; echo newer > a; git stash -m newer
        echo staged > b; git add b; echo unstaged > b
    """)


def head(project):
    return git_picture(project)["HEAD"]


@pytest.mark.parametrize(
    "command",
    [
        "git reset --hard; git stash; git stash pop; git checkout -- .",
        "git reset --hard",
        "git commit -am x; git commit --amend -m y",
        "git rebase --autostash theirs",
        "git stash; git rebase clash || true",
        "git stash; git merge clash || true",
        "git stash drop 'stash@{1}'; git stash -u",
        "git stash clear; git branch -D clash; git tag -d v1; git tag v2",
        "git branch -m main main/new; git switch --detach",
        "git reset --hard HEAD~; git switch --orphan empty",
    ],
)
def test_branches_index_stash_and_files_go_back_and_forth_even_after_gc(session, project, command):
    before = picture(project), git_picture(project)
    session.run(command)
    after = picture(project), git_picture(project)
    session.shell(FORGET)
    session.resume()
    assert session.undo() == {}
    assert (picture(project), git_picture(project)) == before
    session.shell(f"git fsck; {FORGET}")
    assert session.undo(redo=True) == {}
    assert (picture(project), git_picture(project)) == after
    session.shell("git fsck")


def test_a_first_commit_is_taken_back(session, project):
    session.shell("rm -rf .git; git init")
    before = git_picture(project)
    session.run("git add .; git commit -m first")
    assert session.undo() == {}
    assert git_picture(project) == before


def test_a_rebase_that_was_stopped_can_go_on_after_a_redo(session, project):
    session.run("git stash; git rebase clash || true")
    session.undo()
    session.undo(redo=True)
    session.shell("echo both > c; git add c; GIT_EDITOR=true git rebase --continue")
    assert head(project).endswith("main\n")


@pytest.mark.parametrize(
    "later",
    [
        "git push -q origin main",
        "git push -q origin main:review",
        "echo x > e; git add e; git commit -m user",
        "git switch -c elsewhere",
    ],
)
def test_what_was_pushed_or_moved_since_stays_with_its_files(session, project, tmp_path, later):
    session.shell(f"git init --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote")
    old = git_picture(project)["refs"]
    session.run("echo agent > a; git commit -m agent a; echo agent > c")
    session.shell(later)
    now = git_picture(project) | {"status": ""}

    left = session.undo()

    assert set(left) == {".git", "a"}
    assert "elsewhere" in later or left[".git"].split()[-1] in old
    assert git_picture(project) | {"status": ""} == now
    assert [(project / name).read_text() for name in "ac"] == ["agent\n", "mine\n"]


def test_the_users_later_stash_and_staging_stay(session, project):
    session.run("git stash drop; echo agent > a; git add a")
    session.shell("echo user > c; git stash push -m user c; echo user > e; git add e")
    assert session.undo() == {}
    stashes, status = (git_picture(project)[part] for part in ("stash", "status"))
    assert [line.split()[-1] for line in stashes.splitlines()] == ["user", "newer", "older"]
    assert status == "MM b\nA  e\n"


def test_a_branch_that_another_worktree_moved_is_not_this_turns(session, project, tmp_path):
    git(project, "worktree", "add", "-q", str(tmp_path / "other"), "theirs")
    session.run("echo x > a", lambda: git(tmp_path / "other", "commit", "--allow-empty", "-qm", "theirs"))
    assert [step.path.name for step in session.plan().steps] == ["a"]


def test_files_wait_for_a_locked_index(session, project):
    before = picture(project), git_picture(project)
    session.run("echo x > a; git commit -am x")
    lock = write(project / ".git/index.lock", "")
    assert session.carry_out(session.preview()).unfinished
    assert (project / "a").read_text() == "x\n"
    lock.unlink()
    session.undo()
    assert (picture(project), git_picture(project)) == before


@pytest.mark.parametrize("after", range(16, 31, 2))
def test_a_killed_undo_of_git_can_be_finished(session, project, after):
    before = picture(project), git_picture(project)
    session.run("git stash; git stash drop 'stash@{2}'; git switch -c new theirs; git branch -D main")
    preview = session.preview()
    session.killed(lambda: session.carry_out(preview), ["subprocess.Popen"], after)
    if session.state.history.turns_in_effect:
        session.undo()
    assert (picture(project), git_picture(project)) == before


def test_objects_that_the_same_command_destroyed_are_reported_at_once(session):
    session.run(f"git branch -D clash; {FORGET}")
    assert "cannot move back" in session.notices[0]
