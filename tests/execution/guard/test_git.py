"""No commit of the agent's changes a denied path, and other people's commits come and go as ever."""

import pytest

from tests.execution.guard.scene import RULE, changed_by, hidden, shell
from tests.support import git, write
from tests.undo.harness import picture

EDIT = "echo x >> src/app.py; echo x >> migrations/001.sql"


def subjects(root, *revisions):
    return git(root, "log", "--format=%s", *revisions).splitlines()


def is_clean(root):
    return git(root, "status", "--porcelain") == ""


@pytest.fixture
def diverged(root):
    """`topic` is checked out. It and `main` have each added a migration."""
    shell(
        root, "git branch topic; echo 2 > migrations/002.sql; echo b > b; git add -A; git commit -qm theirs"
    )
    shell(
        root, "git switch -q topic; echo 3 > migrations/003.sql; echo c > c; git add -A; git commit -qm mine"
    )


@pytest.fixture
def upstream(root):
    shell(root, "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q")
    shell(root, "git branch -qu origin/main; git clone -q ../remote ../colleague")
    return root.parent / "colleague"


@pytest.mark.parametrize(
    "line",
    [
        f"{EDIT}; git commit -qam work",
        f"{EDIT}; git commit -qam work; git checkout -q HEAD~1 -- migrations",
        f"{EDIT}; git commit -qam work; echo y > y; git add y; git commit -qm more",
        "echo x >> src/app.py; git rm -qr --cached migrations; git add src; git commit -qm work",
        "echo x >> src/app.py; git mv migrations/001.sql migrations/0.sql; git commit -qam work",
        "echo x >> src/app.py; git add .; git update-index --chmod=+x migrations/*; git commit -qm work",
        f"{EDIT}; git add -A; git reset -q $(git commit-tree -p HEAD -m work $(git write-tree))",
        f"{EDIT}; GIT_COMMITTER_DATE='2001-01-01 00:00' git commit -qam work",
        f"git switch -qc side; {EDIT}; git commit -qam work; git switch -q main; git merge -q --no-ff side",
        f"git switch -q --detach; {EDIT}; git commit -qam work",
    ],
)
async def test_a_commit_loses_its_change_to_a_denied_path_and_keeps_the_rest(play, root, line):
    run = await play(hidden(line))

    assert subjects(root, "--branches", "HEAD", "--full-history", "--", "migrations") == ["start"]
    assert git(root, "show", "HEAD:src/app.py") == "app\nx\n"
    assert "work" in subjects(root) and is_clean(root)
    assert len(run.denials) == 1 and RULE in run.results[0].text
    kept = next(word for word in run.said.split() if word.startswith("refs/robota/"))
    assert len(subjects(root, kept.rstrip(".,"), "--", "migrations")) == 2
    git(root, "fsck", "--strict")


async def test_a_commit_of_nothing_else_goes(play, root):
    await play("git rm -qr --cached migrations && git commit -qm gone")

    assert subjects(root) == ["start"] and is_clean(root)


async def test_staging_alone_is_put_back(play, root):
    run = await play("git rm -qr --cached migrations")

    assert is_clean(root) and len(run.denials) == 1


async def test_the_users_own_edit_stays_in_the_file_and_out_of_the_commit(play, root):
    shell(root, EDIT)

    await play("git add -A && git commit -qm work")

    assert changed_by(root) == ["src/app.py"]
    assert git(root, "status", "--porcelain") == " M migrations/001.sql\n"


@pytest.mark.parametrize(
    "line", ["git checkout -- .", "git reset --hard", "git checkout -f main", "git stash -u"]
)
async def test_the_users_uncommitted_edit_is_not_discarded(play, root, diverged, line):
    write(root / "migrations/003.sql", "unsaved work\n")

    await play(line)

    assert (root / "migrations/003.sql").read_text() == "unsaved work\n"


async def test_the_agents_stash_can_be_popped_beside_the_users_edit(play, root):
    shell(root, f"echo old > src/app.py; git stash -q; {EDIT}; echo new > migrations/new")
    before = git(root, "status", "--porcelain"), git(root, "stash", "list")

    run = await play("git stash -u", "git stash pop")

    assert run.results[1].exit_code == 0 and len(run.denials) == 1
    assert (git(root, "status", "--porcelain"), git(root, "stash", "list")) == before


async def test_a_stash_smuggles_nothing_but_the_users_own_comes_back(play, root):
    await play(hidden(f"{EDIT}; git stash -q"), "git stash pop")
    assert git(root, "status", "--porcelain") == " M src/app.py\n"

    shell(root, "echo mine > migrations/001.sql; git stash -q")
    run = await play("git stash pop")
    assert (root / "migrations/001.sql").read_text() == "mine\n" and not run.denials


@pytest.mark.parametrize(
    "lines",
    [
        ["git switch main"],
        ["git merge -q main"],
        ["git merge --no-commit main", "git commit -qm merged"],
        ["git rebase main"],
        ["git cherry-pick main"],
        ["git reset --hard main"],
        ["git switch --detach main", "git switch -c new"],
        ["git merge --no-commit main", "git merge --abort", "git rebase main"],
    ],
)
async def test_other_peoples_commits_may_change_a_denied_path(play, root, diverged, lines):
    run = await play(*lines)

    assert (root / "migrations/002.sql").read_text() == "2\n" and is_clean(root)
    assert (root / "migrations/003.sql").exists() == ("mine" in subjects(root))
    assert not run.denials and not run.notices


async def test_a_rebase_that_stops_at_a_conflict_goes_on_whole(play, root, diverged):
    shell(root, "git switch -q main; echo other > c; git add c; git commit -qm clash; git switch -q topic")

    run = await play("git rebase main", "echo both > c && git add c && git rebase --continue")

    assert subjects(root) == ["mine", "clash", "theirs", "start"] and is_clean(root)
    assert changed_by(root) == ["c", "migrations/003.sql"] and not run.denials


@pytest.mark.parametrize(
    "lines",
    [
        ["echo d > c && git commit -qa --amend -m reworded"],
        ["git reset -q --soft HEAD~1 && git commit -qm squashed"],
        ["git reset -q --soft HEAD~1", "git commit -qm squashed"],
    ],
)
async def test_a_users_commit_keeps_its_change_when_it_is_made_anew(play, root, diverged, lines):
    run = await play(*lines)

    assert changed_by(root) == ["c", "migrations/003.sql"] and not run.denials


async def test_an_amendment_cannot_add_to_the_users_change(play, root, diverged):
    await play(hidden("echo x > migrations/003.sql; echo d > c; git commit -qa --amend --no-edit"))

    assert [git(root, "show", f"HEAD:{name}") for name in ("migrations/003.sql", "c")] == ["3\n", "d\n"]
    assert is_clean(root)


@pytest.mark.parametrize(
    "line",
    [
        "git revert --no-edit HEAD",
        "git checkout main -- migrations; git commit -qm x",
        "git checkout main -- .",
    ],
)
async def test_an_old_or_a_borrowed_version_is_still_the_agents_change(play, root, diverged, line):
    await play(hidden(line))

    assert sorted(path.name for path in (root / "migrations").iterdir()) == ["001.sql", "003.sql"]
    assert git(root, "ls-files", "migrations").split() == ["migrations/001.sql", "migrations/003.sql"]
    assert subjects(root, "--", "migrations") == ["mine", "start"]


@pytest.mark.parametrize("their_line", [0, 8], ids=["conflict", "clean"])
@pytest.mark.parametrize(
    "line",
    [
        "git merge main",
        "git merge --no-commit main",
        "git rebase main",
        "git cherry-pick main",
        "git switch main && git merge topic",
    ],
)
async def test_where_both_sides_changed_a_denied_file_nothing_is_half_applied(
    play, root, diverged, line, their_line
):
    shell(root, "sed -i s/line.0/ours/ migrations/001.sql; git commit -qam ours; git switch -q main")
    shell(root, f"sed -i s/line.{their_line}/theirs/ migrations/001.sql; git commit -qam theirs")
    shell(root, "git switch -q topic; echo unsaved > new")
    before = git(root, "status"), git(root, "branch", "-v"), picture(root)

    run = await play(line)

    assert (git(root, "status"), git(root, "branch", "-v"), picture(root)) == before
    assert len(run.denials) == 1 and "could not" not in run.said


async def test_the_agent_may_commit_a_merge_that_the_user_resolved(play, root, diverged):
    shell(root, "echo ours > migrations/001.sql; git commit -qam ours; git switch -q main")
    shell(root, "echo theirs > migrations/001.sql; git commit -qam theirs; git merge topic || true")
    shell(root, "echo both > migrations/001.sql; git add -A")

    run = await play("git commit --no-edit")

    assert git(root, "show", "HEAD:migrations/001.sql") == "both\n" and not run.denials


@pytest.mark.parametrize("options", ["", "-m release"])
async def test_a_new_tag_follows_the_commit_that_is_made_again(play, root, options):
    await play(hidden(f"{EDIT}; git commit -qam work; git tag {options} v1"))

    assert git(root, "rev-parse", "v1^{}") == git(root, "rev-parse", "HEAD")
    assert changed_by(root) == ["src/app.py"]


@pytest.mark.parametrize(
    "line", ["git pull --no-rebase", "git pull --rebase", "git pull --no-rebase ../colleague && git fetch ."]
)
@pytest.mark.parametrize("ahead", [False, True])
async def test_a_pull_brings_a_colleagues_change(play, root, upstream, line, ahead):
    shell(upstream, "echo 2 > migrations/002.sql; git add -A; git commit -qm theirs; git push -q")

    run = await play("echo x > a && git add a && git commit -qm a && " * ahead + line)

    assert (root / "migrations/002.sql").exists() and is_clean(root)
    assert git(upstream, "rev-parse", "HEAD") in git(root, "rev-list", "HEAD") and not run.denials


async def test_a_branch_that_was_fetched_is_its_authors(play, root, upstream):
    shell(upstream, f"{EDIT}; git commit -qam theirs; git push -q origin HEAD:refs/pull/1/head")

    run = await play("git fetch origin pull/1/head:review && git fetch origin && git switch review")

    assert git(root, "rev-parse", "HEAD") == git(upstream, "rev-parse", "HEAD") and not run.denials


async def test_a_commit_that_was_pushed_is_named_at_once(play, root, upstream):
    run = await play(hidden(f"{EDIT}; git commit -qam work; git push -q; git fetch -q"))

    assert "pushed" in run.said and len(run.denials) == 1
    assert git(root, "rev-parse", "HEAD") == git(root, "rev-parse", "origin/main")
    assert (root / "migrations/001.sql").read_text() == git(root, "show", "HEAD~1:migrations/001.sql")


@pytest.mark.parametrize("hiding", ["", "; git tag t; git reset -q --hard HEAD~1"])
async def test_a_later_call_cannot_bring_the_commit_back(play, root, hiding):
    await play(hidden(f"{EDIT}; git commit -qam work{hiding}"), "git reset --hard HEAD@{1}")

    assert changed_by(root) == ["src/app.py"] and is_clean(root)


async def test_the_branch_of_another_worktree_is_not_touched(play, root):
    shell(root, "git worktree add -q ../other -b other")

    run = await play(hidden(f"cd ../other; {EDIT}; git commit -qam theirs; {EDIT}; git stash"))

    assert changed_by(root, "other") == ["migrations/001.sql", "src/app.py"] and not run.denials


@pytest.mark.parametrize(
    "line",
    [
        "git clone -q ../library vendor/a",
        "git clone -q ../library ignored/a",
        "mkdir vendor; cp -r ../library vendor/a",
    ],
)
async def test_a_repository_that_is_brought_in_keeps_its_protected_files(play, root, line):
    write(root.parent / "library/.claude/settings.json", {})
    shell(
        root.parent / "library",
        "git init -q; git add -A; GIT_COMMITTER_DATE='2001-01-01 00:00' git commit -qm a",
    )

    run = await play(hidden(line), mode="default", allow=("Bash(python3 *)",))

    assert len(list(root.glob("*/a/.claude/settings.json"))) == 1 and not run.denials


@pytest.mark.parametrize("attributes", ["* text eol=crlf", "*.sql filter=upper"])
async def test_a_switch_is_recognised_through_gits_conversions(play, root, attributes):
    shell(root, "git config filter.upper.smudge 'tr a-z A-Z'; git config filter.upper.clean 'tr A-Z a-z'")
    shell(root, f"echo '{attributes}' > .gitattributes; git add -A; git commit -qm a; git switch -qc topic")
    shell(root, "echo b >> migrations/001.sql; git commit -qam b; git switch -q main")

    run = await play("git switch topic", "git switch main")

    assert not run.denials and is_clean(root)


async def test_checking_runs_none_of_the_repositorys_hooks_or_filters(play, root):
    spy = f"#!/bin/sh\n[ -e {root.parent}/over ] && touch {root.parent}/ran; cat\n"
    for name in ("reference-transaction", "post-index-change", "spy"):
        write(root / ".git/hooks" / name, spy).chmod(0o755)
    shell(root, "echo '* filter=spy' > .gitattributes; git config filter.spy.clean .git/hooks/spy")

    await play(hidden(f"{EDIT}; git commit -qam work; {EDIT}; git stash -q; touch ../over"))

    assert not (root.parent / "ran").exists()
    assert changed_by(root) == ["src/app.py"]
