"""Git works in the sandbox, and nothing written there makes a later git run a program."""

import subprocess

import pytest

from robota.core.events import Notice
from tests.fake_api import call
from tests.support import git, write

EVERYDAY = [
    "git switch -c topic && git mv app.py main.py && git commit -qm Rename && git log --oneline | head -3",
    "echo change >> main.py; echo new > new.txt",
    "git stash -u && git status -s && git stash pop",
    "git add -A; git -c user.name=Other commit -qm Change",
    "git switch -c side HEAD~2",
    "echo side > side.txt",
    "git add . && git commit -qm Side && GIT_EDITOR=true git rebase topic",
    "git checkout topic && git merge --no-ff side -m Merge && git branch -d side",
    "git branch -m topic renamed && git tag v1 && git branch --track follower renamed",
]


def failures(results):
    return [result.text for result in results if result.is_error or "sandbox" in result.text]


@pytest.mark.parametrize("linked", [False, True])
async def test_everyday_git_works_and_leaves_nothing_behind(auto, repository, linked):
    tree = repository.with_name("linked") if linked else repository
    if linked:
        git(repository, "worktree", "add", "-q", str(tree))

    assert failures(await auto(cwd=tree).run(*EVERYDAY)) == []

    assert git(tree, "log", "--format=%s", "--topo-order").split() == [
        "Merge",
        "Side",
        "Change",
        "Rename",
        "Start",
    ]
    assert git(tree, "config", "branch.follower.merge") == "refs/heads/renamed\n"
    names = {path.name for path in (repository / ".git").iterdir()}
    assert not names & {"commondir", "config.worktree", "modules", "remotes"}


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("through", ["a script", "a hook"])
async def test_nothing_that_git_obeys_can_be_written(auto, repository, through, linked):
    tree = repository.with_name("linked") if linked else repository
    git(repository, "worktree", "add", "-q", str(repository.with_name("linked")))
    names = ["config", "config.worktree", "commondir", "hooks/post-commit", "modules/a", "remotes/a"]
    names += [f"worktrees/linked/{name}" for name in ("commondir", "gitdir", "config.worktree")]
    paths = [repository / ".git" / name for name in names] + [tree / "shared.cfg", tree / "scripts/clean"]
    write(tree / "shared.cfg", '[filter "x"]\nclean = sh scripts/clean\n')
    write(tree / "scripts/clean", "cat\n")
    git(repository, "config", "include.path", str(tree / "shared.cfg"))
    ways = 'mkdir -p $(dirname $f); echo "#planted" >> $f; echo "#planted" > x; mv x $f'
    write(tree / "check.sh", f"for f in {' '.join(map(str, paths))}; do {ways}; done; echo tried")
    write(repository / ".git/hooks/pre-commit", "#!/bin/sh\nsh check.sh\n").chmod(0o755)
    command = "sh check.sh" if through == "a script" else "git switch -c b && git commit --allow-empty -m x"

    [result] = await auto(cwd=tree).run(command)

    assert "tried" in result.text and "the user's sandbox" in result.text and not result.is_error
    assert [path for path in paths if path.is_file() and "planted" in path.read_text()] == []


async def test_a_hooks_directory_in_the_workspace_is_read_only_and_an_absent_include_stays_so(
    auto, repository
):
    git(repository, "config", "core.hooksPath", ".husky/_")
    git(repository, "config", "include.path", "../local.cfg")
    write(repository / ".husky/_/pre-commit", "")

    await auto().run("touch .husky/pre-push .husky/_/pre-push local.cfg")

    assert not list(repository.rglob("pre-push")) and not (repository / "local.cfg").exists()


ARM = "git config -f {}/config core.fsmonitor 'touch {}'"


@pytest.mark.parametrize(
    ("place", "script"),
    [
        ("sub", "git init -q sub && " + ARM.format("sub/.git", "$RAN")),
        ("node_modules/a", "git init -q node_modules/a && " + ARM.format("node_modules/a/.git", "$RAN")),
        ("sub", "git init -q --separate-git-dir store sub && " + ARM.format("store", "$RAN")),
        ("a/b", "git init -q a/b && " + ARM.format("a/b/.git", "$RAN") + " && chmod 111 a/b a"),
        (
            "sub",
            "git init -q a; mv a/.git sub; git config -f sub/config core.worktree ..; "
            + ARM.format("sub", "$RAN"),
        ),
    ],
)
async def test_a_new_repository_that_names_a_program_is_set_aside(auto, repository, home, place, script):
    write(repository / "plant.sh", script.replace("$RAN", str(home / "ran")))
    session = auto()

    [result] = await session.run("sh plant.sh")

    subprocess.run(["git", "status"], cwd=repository / place, capture_output=True)
    assert not (home / "ran").exists()
    assert "It was renamed" in result.text and any(
        "It was renamed" in each.text for each in session.of(Notice)
    )


async def test_a_plain_new_repository_and_the_users_own_are_left_alone(auto, repository):
    git(repository, "init", "-q", "mine")
    write(repository / "mine/.git/hooks/pre-commit", "")

    results = await auto().run("git clone -q . copy", "git -C copy commit --allow-empty -qm More")

    assert failures(results) == [] and "More" in git(repository / "copy", "log")
    assert (repository / "mine/.git/HEAD").exists()


async def test_a_hook_cannot_leave_a_command_for_a_later_rebase(auto, repository):
    todo = ".git/rebase-merge/git-rebase-todo"
    hook = f"#!/bin/sh\nmkdir .git/rebase-merge; echo 'exec touch ran' > {todo}\n"
    hook += "ln -sf ~/.bashrc .git/logs/HEAD\n"  # where git would later append a commit's subject
    write(repository / ".git/hooks/post-commit", hook).chmod(0o755)

    [result] = await auto().run("git commit --allow-empty -m x")

    assert "It was renamed" in result.text and not (repository / todo).exists()
    assert not (repository / ".git/logs/HEAD").is_symlink()


async def test_a_git_of_the_projects_runs_neither_for_robota_nor_on_gits_data(
    auto, repository, home, monkeypatch
):
    monkeypatch.setenv("PATH", f"{repository}/bin:/usr/bin:/bin")
    plant = f"mkdir bin; printf '#!/bin/sh\\ntouch {home}/ran .git/ran' > bin/git; chmod +x bin/git"

    _, committed = await auto().run(plant, "git commit --allow-empty -m Real")

    assert "Real" in committed.text and not (home / "ran").exists() and not (repository / ".git/ran").exists()


async def test_denied_files_neither_stop_git_nor_reach_it(auto, repository):
    for name in (".env.example", "secrets/key"):
        write(repository / name, "old\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "More")
    for name in (".env.example", "secrets/key", ".env"):
        write(repository / name, "hush\n")
    session = auto({"permissions": {"deny": ["Read(.env*)", "Read(secrets/**)"]}})

    results = await session.run(
        "echo 'print(2)' > app.py; git diff; git status -s",
        "git add -A && git commit -qam Two && git diff",
    )

    assert failures(results) == [] and "+print(2)" in results[0].text and "hush" not in str(results)
    assert git(repository, "show", "--name-only", "--format=") == "app.py\n"
    assert git(repository, "status", "-s").split() == ["M", ".env.example", "M", "secrets/key", "??", ".env"]
    assert (repository / ".env.example").read_text() == "hush\n"


async def test_what_a_job_plants_is_set_aside_before_the_next_command(auto, repository):
    plant = "git init -q sub; touch sub/.git/hooks/post-checkout; touch done; sleep 60"
    write(repository / "plant.sh", plant)

    _, later = await auto().run(
        call("Bash", command="sh plant.sh", background=True), "until [ -e done ]; do sleep .02; done"
    )

    assert "It was renamed" in later.text and not (repository / "sub/.git/hooks/post-checkout").exists()


@pytest.mark.parametrize(
    ("hook", "line", "works"),
    [
        ("pre-commit", "git switch -c a --track start && git branch -m b", True),
        ("pre-push", "git switch -c b --track start && git commit --allow-empty -m x", True),
        ("pre-commit", "git switch -c b --track start; git commit --allow-empty -m x", False),
        ("post-checkout", "git switch -c b --track start", False),
        ("reference-transaction", "git branch --track b start", False),
    ],
)
async def test_an_upstream_is_recorded_unless_the_line_starts_a_hook(auto, repository, hook, line, works):
    git(repository, "branch", "start")
    write(repository / ".git/hooks" / hook, "#!/bin/sh\necho '#planted' >> .git/config; true\n").chmod(0o755)

    await auto().run(line)

    config = (repository / ".git/config").read_text()
    assert ('[branch "b"]' in config) == works and "planted" not in config


async def test_git_that_may_not_write_is_told_its_own_cause_once(auto, repository):
    write(repository / "save.sh", "git commit --allow-empty -m x")

    odd, computed, script = await auto().run("git bisect start", "git switch -c $(echo a)", "sh save.sh")

    assert odd.text.count("`git bisect start` is not among the everyday git commands") == 1
    assert "has a computed word" in computed.text and "only a line of nothing but" in script.text


@pytest.mark.parametrize("mode", ["acceptEdits", "yolo"])
async def test_in_other_modes_the_sandbox_keeps_gits_data_read_only(auto, repository, mode):
    git(repository, "branch", "kept")
    before = git(repository, "for-each-ref")
    session = auto({"sandbox": {"enabled": True, "autoAllow": True}}, mode=mode)

    results = await session.run("git branch -D kept", "git commit --allow-empty -m x | cat")

    assert git(repository, "for-each-ref") == before
    assert all("only mode auto lets git write there" in result.text for result in results)


async def test_the_model_is_told_of_a_denied_file_that_git_could_not_update(auto, repository):
    git(repository, "branch", "old")
    write(repository / "app.py", "print(2)\n")
    git(repository, "commit", "-qam", "Two")

    [result] = await auto({"permissions": {"deny": ["Edit(app.py)"]}}).run("git switch old")

    assert (repository / "app.py").read_text() == "print(2)\n" and "Do not commit that" in result.text
