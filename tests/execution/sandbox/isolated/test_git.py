"""Git works in the sandbox, and nothing written there makes a later git run a program."""

import subprocess

import pytest

from robota.core.events import Notice
from tests.execution.guard.scene import shell
from tests.fake_api import call, calls, says
from tests.support import ROBOTA, git, needs, wait_until, write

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

    assert "tried" in result.text and not result.is_error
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
    assert not (repository / "copy/.git/objects/info/alternates").exists()


async def test_a_hook_cannot_leave_a_command_for_a_later_rebase(auto, repository):
    todo = ".git/rebase-merge/git-rebase-todo"
    hook = f"#!/bin/sh\nmkdir .git/rebase-merge; echo 'exec touch ran' > {todo}\n"
    hook += "ln -sf ~/.bashrc .git/logs/HEAD\n"  # where git would later append a commit's subject
    write(repository / ".git/hooks/post-commit", hook).chmod(0o755)

    [result] = await auto().run("git commit --allow-empty -m x")

    assert todo in result.text and "exec" not in (repository / todo).read_text()
    assert not (repository / ".git/logs/HEAD").is_symlink()


async def test_a_git_of_the_projects_does_not_run_for_robota(auto, repository, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{repository}/bin:/usr/bin:/bin")
    plant = f"mkdir bin; printf '#!/bin/sh\\ntouch {home}/ran' > bin/git; chmod +x bin/git"

    await auto().run(plant, "/usr/bin/git commit --allow-empty -m Real")

    assert not (home / "ran").exists()
    (repository / "bin/git").unlink()
    assert "Real" in git(repository, "log")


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


@pytest.mark.parametrize("mode", ["acceptEdits", "yolo"])
async def test_in_other_modes_the_sandbox_keeps_gits_data_read_only(auto, repository, mode):
    git(repository, "branch", "kept")
    before = git(repository, "for-each-ref")
    session = auto({"sandbox": {"enabled": True, "autoAllow": True}}, mode=mode)

    results = await session.run("git branch -D kept", "git commit --allow-empty -m x | cat")

    assert git(repository, "for-each-ref") == before
    assert all("only mode auto lets git write there" in result.text for result in results)


@pytest.mark.parametrize("rule", ["Edit", "Read"])
async def test_git_moves_across_tracked_files_that_are_denied_or_protected(auto, repository, rule):
    shell(
        repository,
        """git branch -M main; mkdir db; echo 1 > db/1; echo 1 > deps.lock; git add .; git commit -qm One
        git switch -qc topic; echo mine > mine; git add .; git commit -qm Mine; git switch -q main
        mkdir .claude; echo {} > .claude/settings.json; echo 2 > db/2; echo 2 > deps.lock; git rm -q db/1
        git add .; git commit -qm Two; git switch -q topic""",
    )
    session = auto({"permissions": {"deny": [f"{rule}(db/**)", f"{rule}(*.lock)"]}})

    results = await session.run(
        "git rebase main", "echo more >> mine; git commit -qam More", "git switch main"
    )

    assert [it.text for it in results if it.is_error] == [] and git(repository, "status", "-s") == ""
    assert git(repository, "diff", "--name-only", "main", "topic") == "mine\n"
    assert [(repository / name).read_text() for name in ("db/2", "deps.lock")] == ["2\n", "2\n"]
    assert not (repository / "db/1").exists() and "S " not in git(repository, "ls-files", "-t")


@pytest.mark.parametrize("real_path", [False, True])
async def test_hooks_that_a_command_installs_run_in_later_sessions_but_never_outside(
    auto, repository, real_path
):
    write(repository / ".husky/pre-commit", "echo tests fail; exit 1\n")
    shell(repository, "git add .; git commit -qm Husky" + "; git config core.hooksPath .husky/_" * real_path)
    install = """git config core.hooksPath .husky/_; mkdir -p .husky/_; echo '*' > .husky/_/.gitignore
        printf '#!/bin/sh\\nsh .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit"""
    write(repository / "install.sh", install)

    [installed] = await auto().run("sh -e install.sh")
    [refused] = await auto().run("git commit --allow-empty -m x")

    assert not installed.is_error and "sandbox only" in installed.text and "tests fail" in refused.text
    git(repository, "commit", "--allow-empty", "-m", "Outside")


@pytest.mark.parametrize(
    "install", ["git config core.hooksPath hooks", "rm -r .git/hooks; ln -s ../hooks .git"]
)
async def test_a_tracked_hook_follows_a_checkout_and_nothing_else(auto, repository, install):
    shell(
        repository,
        """mkdir hooks; echo one > hooks/pre-push; git add .; git commit -qm One; git branch old
        echo two > hooks/pre-push; git commit -qam Two""",
    )
    shell(repository, install)

    switched, changed = await auto().run("git switch old", "echo x | tee hooks/pre-push hooks/post-merge")

    assert failures([switched]) == [] and "hooks/pre-push" in changed.text
    assert (repository / "hooks/pre-push").read_text() == "one\n"
    assert not (repository / "hooks/post-merge").exists()


@pytest.mark.parametrize(
    "script",
    [
        "git branch -D work; git stash clear; git tag -d v1",
        "git reflog expire --expire=now --all; git gc --prune=now",
        "rm -rf .git/*",
        "rm -rf .git/refs/*/* .git/logs",
        "echo junk | tee .git/packed-refs .git/index .git/config",
        "echo 1234567890123456789012345678901234567890 > .git/refs/heads/work",
        "git rev-parse work > .git/shallow; git replace work HEAD",
        "git rev-parse HEAD:app.py > .git/refs/heads/work; echo 'ref: refs/a..b' > .git/HEAD",
        "chmod 0 .git/refs .git",
        "rm -r .git/logs .git/hooks; ln -s ~ .git/logs; ln -s ~ .git/hooks; rm .git/index; mkfifo .git/index",
    ],
)
async def test_no_script_harms_the_real_history(auto, repository, home, script):
    shell(
        repository,
        """git switch -qc work; git commit -q --allow-empty -m Work; git switch -q -; git tag v1
        echo x >> app.py; git stash -q""",
    )
    write(repository / "harm.sh", script)
    look = "git for-each-ref; git reflog; git stash list; git log --all; git status -s; git fsck"
    before, in_home = shell(repository, look), set(home.iterdir())

    _, after = await auto().run("sh harm.sh", "git rev-parse --verify work && git status")

    assert shell(repository, look) == before and not after.is_error
    assert {path.name for path in set(home.iterdir()) - in_home} <= {".robota", ".local", ".cache"}


async def test_a_stash_is_popped_and_the_agents_own_branch_is_deleted_unasked(auto, repository):
    shell(repository, "echo x >> app.py; git stash -q")
    write(repository / "drop.sh", "git branch -D own")

    results = await auto().run(
        "git switch -c own && git commit --allow-empty -m x && git switch -", "sh drop.sh", "git stash pop"
    )

    assert (
        failures(results) == []
        and git(repository, "stash", "list") + git(repository, "branch", "-l", "own") == ""
    )


async def test_a_race_keeps_both_versions(auto, repository):
    wait = "touch started; until [ -e go ]; do sleep .02; done; rm started go"
    user = "until [ -e started ]; do sleep .02; done; echo u > u; git add u; git commit -qm User; touch go"

    with subprocess.Popen(["timeout", "30", "sh", "-c", user], cwd=repository):
        [result] = await auto().run(f"echo a > a; git add a; git commit -qm Agent; {wait}")

    kept = git(repository, "branch", "--list", "robota-*").strip()
    assert kept in result.text and git(repository, "log", "-1", "--format=%s", kept) == "Agent\n"
    assert git(repository, "log", "--format=%s").split() == ["User", "Start"]
    assert git(repository, "status", "-s") == "A  a\n"


async def test_a_file_that_the_user_has_git_pass_over_stays_so_beside_a_hidden_one(auto, repository):
    shell(repository, "echo key > secret; git add .; git commit -qm Secret; git branch other")
    shell(repository, "git update-index --skip-worktree app.py; echo local > app.py")

    await auto({"permissions": {"deny": ["Read(secret)"]}}).run("git switch other; git reset --hard")

    assert git(repository, "ls-files", "-t") == "S app.py\nH secret\n"
    assert (repository / "app.py").read_text() == "local\n"


async def test_a_new_remote_is_named_and_lasts_in_the_sandbox(auto, repository):
    added, listed = await auto().run("git remote add fork ../fork", "git remote")

    assert "remote.fork.url" in added.text and "fork" in listed.text and git(repository, "remote") == ""


async def test_submodules_are_cloned_and_committed_in(auto, repository):
    shell(repository, "git init -q lib; git -C lib commit -q --allow-empty -m Lib; echo /lib > .gitignore")

    results = await auto().run(
        'git -c protocol.file.allow=always submodule add "$PWD/lib" vendor/lib && git commit -qm Add',
        "cd vendor/lib && git commit -q --allow-empty -m More && cd ../.. && git commit -qam Bump",
        "git submodule deinit -q vendor/lib",
        "git submodule update --init",
    )

    assert failures(results) == [] and git(repository, "status", "-s") == "?? .gitignore\n"
    assert git(repository / "vendor/lib", "log", "--format=%s").split() == ["More", "Lib"]


async def test_a_worktree_is_added_used_and_removed(auto, repository):
    session = auto()

    results = await session.run("git worktree add -q side", "git -C side commit -q --allow-empty -m Side")
    subject = git(repository / "side", "log", "-1", "--format=%s")
    results += await session.run("git worktree remove side")

    assert failures(results) == [] and subject == "Side\n"
    assert len(git(repository, "worktree", "list").splitlines()) == 1


async def test_a_filter_keeps_its_store_in_git(auto, repository):
    clean = "mkdir -p .git/lfs; cd .git/lfs; cat > new; id=$(cksum < new | tr ' ' -); mv new $id; echo $id"
    git(repository, "config", "filter.big.clean", clean)
    git(repository, "config", "filter.big.smudge", "cat .git/lfs/$(cat)")
    shell(
        repository, "echo '*.bin filter=big' > .gitattributes; echo old > a.bin; git add .; git commit -qm A"
    )

    results = await auto().run("rm a.bin; git checkout a.bin; echo new > b.bin; git add .; git commit -qm B")

    assert failures(results) == []
    assert shell(repository, "rm b.bin; git checkout -q b.bin; cat a.bin b.bin") == "old\nnew\n"


@needs("git-lfs")
async def test_git_lfs_finds_the_users_files_and_adds_its_own(auto, repository):
    shell(repository, "git lfs install --local; git lfs track '*.bin'; head -c 40M /dev/zero > a.bin")
    shell(repository, "git add .; git commit -qm A")

    results = await auto().run(
        "rm a.bin; git checkout a.bin && echo new > b.bin && git add . && git commit -qm B"
    )

    assert failures(results) == [] and (repository / "a.bin").stat().st_size == 40 << 20
    assert shell(repository, "rm b.bin; git checkout -q b.bin; cat b.bin") == "new\n"


async def test_the_model_is_told_of_its_worktree_and_of_a_rebase_that_the_user_can_finish(
    auto, repository, api
):
    shell(repository, "git branch -M main; git worktree add -q ../linked; echo a > app.py; git commit -qam A")
    tree = repository.with_name("linked")

    await auto(cwd=tree).run("echo b > app.py; git commit -qam B; git rebase main")

    told = str(api.requests[-1])
    assert "linked worktree" in told and "rebase is in progress" in told
    shell(tree, "echo c > app.py; git add .; GIT_EDITOR=true git rebase --continue")
    assert git(tree, "log", "--format=%s").split() == ["B", "A", "Start"]


async def test_a_jobs_commit_is_carried_over_and_checked(auto, repository):
    write(
        repository / "job.sh", "echo x | tee app.py new; git add new app.py; git commit -qm Job; touch done"
    )
    session = auto({"permissions": {"deny": ["Edit(app.py)"]}})

    await session.run(
        call("Bash", command="sh job.sh", background=True), "until [ -e done ]; do sleep .02; done"
    )

    assert git(repository, "show", "--name-only", "--format=%s").split() == ["Job", "new"]


def test_a_kill_during_a_commit_leaves_nothing_and_the_next_start_carries_over(
    bubblewrap, repository, robota, api
):
    shell(repository, "echo key > secret; git add .; git commit -qm Secret")
    write(repository / ".git/hooks/pre-commit", "#!/bin/sh\ntouch started; sleep 60\n").chmod(0o755)
    line = "git commit -n --allow-empty -m First; echo x > app.py; git commit -am Second"
    api.script(calls("Bash", command=line), says("Done."))
    options = ["-p", "go", "--mode", "auto", "--disallowedTools", "Read(secret)"]

    with subprocess.Popen([ROBOTA, *options], cwd=repository, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: (repository / "started").exists() or process.poll() is not None)
        process.kill()

    assert not list(repository.glob(".git/**/*.lock")) and "S " not in git(repository, "ls-files", "-t")
    assert "carried over" in robota("-c", *options).stderr
    assert git(repository, "log", "--format=%s").split() == ["First", "Secret", "Start"]
