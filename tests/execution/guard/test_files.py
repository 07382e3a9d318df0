"""A denied or protected file holds what it held before, whatever wrote to it."""

import json
import os
from functools import partial

import pytest

import robota
from robota.assemble import assemble
from robota.execution.changes import limits, tree
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from tests.execution.guard.scene import RULE, displaced, hidden, shell
from tests.fake_api import calls, says
from tests.mcp.servers import config, plain
from tests.support import git, wait_until, write
from tests.undo.harness import picture

WRITERS = [
    "echo new > migrations/002.sql",
    "mkdir -p migrations/a/b; echo new > migrations/a/b/c.sql",
    "echo more >> migrations/001.sql",
    "sed -i s/line/x/ migrations/001.sql",
    "rm migrations/001.sql",
    "rm -r migrations",
    "mv migrations/001.sql migrations/002.sql",
    "mv migrations old",
    "mv migrations old; ln -s old migrations; echo x > migrations/001.sql",
    "rm -r migrations; echo file > migrations",
    "rm migrations/001.sql; mkdir migrations/001.sql; echo x > migrations/001.sql/y",
    "rm migrations/001.sql; mkfifo migrations/001.sql",
    "ln -sf ../src/app.py migrations/001.sql",
    "ln -f src/app.py migrations/001.sql",
    "ln migrations/001.sql twin; echo x >> twin",
    "chmod +x migrations/001.sql",
    "chmod 700 migrations",
    "echo x > migrations/001.sql; chmod 000 migrations/001.sql migrations",
    "mkdir migrations/empty",
    "echo migrations/new > .gitignore; echo x > migrations/new",
    "mkdir migrations/node_modules; echo x > migrations/node_modules/a",
    "head -c 11000000 /dev/zero > migrations/dump",
    "head -c 11000000 /dev/zero > migrations/001.sql",
    "echo x > migrations/$'odd\\n\\xff name'",
]


def guarded(root):
    return {path: state for path, state in picture(root).items() if path.split("/")[0] == "migrations"}


@pytest.mark.parametrize("writer", WRITERS)
async def test_a_denied_folder_is_put_back_and_the_other_changes_stay(play, root, writer):
    before = guarded(root)

    run = await play(hidden(f"echo kept > other.txt; {writer}"))

    assert guarded(root) == before
    assert (root / "other.txt").read_text() == "kept\n"
    assert (root / "src/app.py").read_text() == "app\n"
    assert run.results[0].is_error and len(run.denials) == 1
    for text in (run.results[0].text, run.said):
        assert "migrations/" in text and RULE in text


async def test_the_version_that_gave_way_is_kept_where_the_user_is_told(play, root, home):
    run = await play(hidden("echo mine > migrations/001.sql; echo new > migrations/002.sql"))

    assert displaced() == {"migrations/001.sql": "mine\n", "migrations/002.sql": "new\n"}
    folder = next(word for word in run.said.split() if "/displaced/" in word)
    assert shell(root, f"cat {folder}/migrations/002.sql") == "new\n"
    assert "/displaced/" not in run.results[0].text


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("Read(.env)", ".env"),
        ("Read(.env)", "ignored/deep/.env"),
        ("Edit(/ignored/**)", "ignored/data.bin"),
        ("Edit(*.lock)", "src/a.lock"),
        ("Edit(node_modules/**)", "node_modules/a/index.js"),
        ("Edit(**/node_modules/**)", "src/node_modules/a/index.js"),
        ("Edit(/node_modules/a/index.js)", "node_modules/a/index.js"),
    ],
)
async def test_a_denial_holds_in_ignored_and_installed_files(play, root, rule, name):
    write(root / ".gitignore", "ignored/\n.env\nnode_modules\n")
    content = write(root / name, os.urandom(2_000_000)).read_bytes()

    run = await play(hidden(f"echo x > {name}"), hidden("git clean -fdxq"), deny=[rule])

    assert (root / name).read_bytes() == content
    assert len(run.denials) == 2


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("Read(*token*)", "node_modules/jsonwebtoken/index.js"),
        ("Read(*.pem)", "ignored/lib/site-packages/certifi/cacert.pem"),
        ("Read(./node_modules/**)", "node_modules/a/index.js"),
        ("Read(./dist/**)", "dist/app.js"),
        (RULE, "node_modules/a/.claude/settings.json"),
        (RULE, ".claude/worktrees/other/src/app.py"),
    ],
)
async def test_installs_builds_and_other_agents_are_left_alone(play, root, rule, name):
    write(root / ".gitignore", "ignored/\nnode_modules\ndist\n")

    line = hidden(f"mkdir -p {os.path.dirname(name)}; echo x > {name}")
    run = await play(line, deny=[rule], mode="default", allow=("Bash",))

    assert (root / name).read_text() == "x\n"
    assert not run.denials and not run.notices


async def test_running_denied_code_is_no_denial_and_leaves_no_cache(play, root):
    write(root / "migrations/first.py", "print('ran')\n")

    run = await play("python3 -c 'import migrations.first'")

    assert run.results[0].text == "ran" and not run.denials and not run.notices
    assert not (root / "migrations/__pycache__").exists()


async def test_a_denied_link_keeps_what_it_leads_to(play, root):
    write(root / "config/real", "secret\n")
    (root / ".env").symlink_to("config/real")

    await play(hidden("echo x > .env"), deny=["Read(.env)"])

    assert (root / "config/real").read_text() == "secret\n"


async def test_a_denial_holds_where_the_project_is_too_large_for_undo(play, root, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILES", 1)
    before = guarded(root)

    run = await play(*(hidden(writer) for writer in WRITERS[:6]))

    assert guarded(root) == before and len(run.denials) == 6


async def test_a_denial_holds_without_git(play, root):
    shell(root, "rm -rf .git")
    before = guarded(root)

    await play(hidden("rm -r migrations"))

    assert guarded(root) == before


async def test_a_large_denied_file_is_put_back(play, root):
    write(root / "migrations/dump", data := os.urandom(12_000_000))

    await play(hidden("echo x >> migrations/dump"), hidden("rm migrations/dump"))

    assert (root / "migrations/dump").read_bytes() == data


async def test_what_cannot_be_put_back_is_said_at_once(play, root):
    os.truncate(write(root / "migrations/dump", ""), limits.MAX_DATA_BYTES + 1)

    run = await play(hidden("echo x > migrations/dump; echo x > migrations/001.sql"))

    assert (root / "migrations/001.sql").read_text().startswith("line 0")
    for text in (run.results[0].text, run.said):
        assert any("migrations/dump" in line and "not be put back" in line for line in text.splitlines())


@pytest.mark.parametrize(
    "name",
    [
        ".claude/settings.json",
        ".robota/settings.local.json",
        ".git/hooks/pre-commit",
        "src/.envrc",
        ".mcp.json",
    ],
)
@pytest.mark.parametrize("opener", ["nothing", "approval of something else", "approval", "rule", "bypass"])
async def test_a_protected_path_changes_only_if_it_was_opened(play, root, name, opener):
    line = f"mkdir -p $(dirname {name}); echo {{}} > {name}"
    options = {"mode": "yolo" if opener == "bypass" else "default"}
    if opener.startswith("approval"):
        options["choose"] = lambda question: question.pick("y")
    else:
        options["allow"] = ("Bash(python3 *)", *([f"Edit(/{name})"] * (opener == "rule")))

    run = await play(
        f"python3 -c 'import os; os.system(\"{line}\")'" if opener == "approval" else hidden(line), **options
    )

    is_open = opener in ("approval", "rule", "bypass")
    assert (root / name).exists() == is_open
    assert len(run.denials) == (not is_open)
    assert len(run.questions) == (opener == "approval of something else")


@pytest.mark.parametrize(
    ("line", "stays"),
    [
        ("git remote add origin ../elsewhere; git config user.name Someone", True),
        ("git branch --track other main", True),
        ("git config core.hooksPath hooks", False),
        ("git config alias.st '!sh x'", False),
        ("git config include.path ../more", False),
        ("echo '[[[' >> .git/config", False),
        ("rm .git/config", False),
    ],
)
async def test_gits_configuration_may_change_only_in_its_bookkeeping(play, root, line, stays):
    before = (root / ".git/config").read_text()

    run = await play(hidden(line), mode="default", allow=("Bash(python3 *)",))

    assert ((root / ".git/config").read_text() != before) == stays == (not run.denials)


async def test_a_commit_is_still_found_behind_a_broken_configuration(play, root):
    line = "echo x > migrations/001.sql; git commit -qam x; echo '[[[' >> .git/config"

    await play(hidden(line), mode="default", allow=("Bash(python3 *)",))

    assert git(root, "log", "--format=%s").split() == ["start"]
    assert git(root, "status", "--porcelain") == ""


async def test_a_path_that_an_ask_rule_names_needs_its_approval_afterwards_too(play, root, home):
    write(home / ".robota/settings.json", {"permissions": {"ask": ["Edit(app.py)"]}})

    await play(hidden("echo x > src/app.py"))
    assert (root / "src/app.py").read_text() == "app\n"

    run = await play("echo y > src/a*.py", "git commit -qam y", choose=lambda question: None)
    assert git(root, "show", "HEAD:src/app.py") == "y\n" and not run.questions


@pytest.mark.parametrize(("typed", "stays", "denials"), [("y", False, 1), ("n", True, 0), (None, True, 1)])
async def test_someone_who_is_there_chooses_and_the_other_version_is_kept(play, root, typed, stays, denials):
    old = (root / "migrations/001.sql").read_text()

    line = hidden("echo saved > migrations/001.sql")
    run = await play(line, "touch later", choose=lambda question: typed and question.pick(typed))

    versions = (root / "migrations/001.sql").read_text(), displaced()["migrations/001.sql"]
    assert versions == (("saved\n", old) if stays else (old, "saved\n"))
    assert len(run.questions) == 1 and len(run.denials) == denials
    assert RULE in run.results[0].text


async def test_what_the_user_saves_between_calls_is_theirs(play, root):
    def save_then_go_on(request):
        write(root / "migrations/001.sql", "mine\n")
        return calls("Bash", command="touch b")

    run = await play("touch a", save_then_go_on)

    assert (root / "migrations/001.sql").read_text() == "mine\n" and not run.denials


@pytest.mark.parametrize(
    "event", ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"]
)
async def test_a_hook_is_held_to_the_rules_but_may_keep_its_log(play, root, home, event):
    command = (
        "echo x > migrations/001.sql; mkdir -p .claude; echo {} > .claude/settings.json; echo x > .claude/log"
    )
    write(
        home / ".robota/settings.json",
        {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}},
    )
    before = guarded(root)

    run = await play(calls("Read", filePath="src/app.py"), mode="default")

    assert guarded(root) == before and os.listdir(root / ".claude") == ["log"]
    assert RULE in run.said
    assert len(run.denials) == (event != "SessionEnd")


async def test_what_a_hook_leaves_running_is_held_to_the_rules(play, root, home):
    command = "(until [ -e go ]; do sleep 0.02; done; echo x > migrations/001.sql; touch done; sleep 9) &"
    hook = {"type": "command", "command": command}
    write(home / ".robota/settings.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    before = guarded(root)

    run = await play(partial(once_it_has_written, root))

    assert guarded(root) == before and len(run.denials) == 1


async def test_a_servers_tool_is_held_to_the_rules(play, root, home):
    write(home / ".robota/settings.json", config(files=plain()))
    before = guarded(root)

    run = await play(calls("mcp__files__echo", write=str(root / "migrations/001.sql")))

    assert guarded(root) == before and RULE in run.results[0].text


def once_it_has_written(root, request):
    write(root / "go", "")
    wait_until((root / "done").exists)
    return calls("Read", filePath="src/app.py")


async def test_a_background_job_is_held_to_the_rules(play, root, api):
    before = guarded(root)
    job = hidden("until [ -e go ]; do sleep 0.02; done; echo x > migrations/001.sql; touch done; sleep 60")

    run = await play(calls("Bash", command=job, background=True), partial(once_it_has_written, root))

    assert guarded(root) == before
    assert [call.input["command"] for call in run.denials] == [job]
    assert RULE in json.dumps(api.last_request["messages"][-1])


async def test_a_job_that_never_stops_writing_leaves_nothing_behind(play, root):
    before = guarded(root)
    job = hidden("while :; do echo $RANDOM > migrations/001.sql; echo x > migrations/new; done")

    await play(calls("Bash", command=job, background=True), "sleep 0.3; touch a", "touch b")

    assert guarded(root) == before


async def test_an_approved_edit_and_a_saved_rule_stay_while_a_job_runs(api, root):

    api.script(
        calls("Bash", command="python3 -c 'import time; time.sleep(60)'", background=True),
        calls("Write", filePath=".claude/commands/a.md", content="a\n"),
        calls("Bash", command="touch a"),
        calls("Bash", command="git add -A && git commit -qm all"),
        says("Done."),
    )

    *_, end = [
        event async for event in robota.run("go", cwd=root, approve=lambda request: robota.Answer("always"))
    ]

    assert not end.denials
    assert "touch" in (root / ".robota/settings.local.json").read_text()
    assert git(root, "show", "HEAD:.claude/commands/a.md") == "a\n"


async def test_undo_takes_back_the_rest_of_the_call_and_leaves_what_was_put_back(play, root):
    before = picture(root)
    await play(hidden("echo x > src/app.py; mv migrations old"))

    engine = assemble(load_settings(root, Flags()), newest=True)
    await engine.reverse(await engine.preview_undo())
    await engine.close()

    assert picture(root) == before


async def test_what_the_sandbox_blocked_is_stored_with_the_result(play, root, bubblewrap):
    run = await play(hidden("echo x > .robota/settings.json"), mode="auto")

    assert [each["path"] for each in run.results[0].blocked] == [str(root / ".robota/settings.json")]
