"""Where hooks come from, and how people see them."""

import json
import os

import pytest

from robota.core.decisions import Verdict
from robota.policy.check import Judge
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from tests.fake_api import says
from tests.support import shared_data, write


def touching(name):
    return {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {name}"}]}]}}


@pytest.mark.parametrize(
    ("flags", "ran"),
    [
        ([], []),
        (["--trust"], ["own"]),
        (["--claude-code"], ["users"]),
        (["--claude-code", "--trust"], ["claudes", "own", "users"]),
    ],
)
def test_a_projects_hooks_wait_for_trust_and_claudes_for_the_switch(robota, api, project, home, flags, ran):
    write(project / ".robota/settings.json", touching("own"))
    write(project / ".claude/settings.json", touching("claudes"))
    write(home / ".claude/settings.json", touching("users"))
    api.script(says("Done."))

    run = robota("-p", "go", *flags)

    assert sorted(name for name in os.listdir(project) if name[0] != ".") == ran
    assert ("touch own" in run.stderr) == ("own" not in ran)


def test_only_a_trusted_project_turns_the_users_hooks_off(robota, api, project, hooks):
    hooks.on("UserPromptSubmit", hooks.listen)
    write(project / ".robota/settings.json", {"disableAllHooks": True})
    api.script(says("One."), says("Two."))

    robota("-p", "one")
    robota("-p", "two", "--trust")

    assert [it["prompt"] for it in hooks.heard] == ["one"]


def test_what_is_skipped_is_named_once_and_the_rest_is_listed(robota, api, hooks):
    for _ in range(2):
        hooks.on("PostCompact", "true")
        hooks.on("Stop", "", type="prompt")
    hooks.on("PostToolUse", "true", "Edit(")
    hooks.on("PreToolUse", "./guard.sh", "Edit|Write", timeout=5)
    api.script(says("Done."))

    run = robota("-p", "go")
    listed = robota("rpc", input='{"type": "run_command", "line": "/hooks"}\n').stdout.splitlines()[-2]

    assert run.returncode == 0
    assert [run.stderr.count(it) for it in ("PostCompact hooks", "type prompt", "'Edit('")] == [1, 1, 1]
    for fact in ("./guard.sh", "Edit|Write", "~/.robota/settings.json", "5 s", "PostCompact"):
        assert fact in listed


def test_check_names_the_hooks_that_a_call_would_meet_and_runs_none(robota, project, hooks):
    hooks.on("PreToolUse", "touch push", "Bash", **{"if": "Bash(*git push*)"})
    hooks.on("PreToolUse", "touch edit", "Edit")
    hooks.on("PermissionRequest", "touch request")

    def consulted(*call):
        answer = json.loads(robota("permissions", "check", "--json", *call).stdout)
        return [hook["command"] for hook in answer["hooks"]]

    assert consulted("Bash", "make && git push origin") == ["touch push", "touch request"]
    assert consulted("Bash", "git status", "--mode", "yolo") == []
    assert "touch edit" in robota("permissions", "check", "Edit", "a.txt").stdout
    assert os.listdir(project) == [".git"]


def test_every_hook_of_real_projects_is_loaded_or_named(project):
    """They are only read."""
    files = sorted(shared_data("claude-projects/settings").glob("*.json"))
    assert files
    for file in files:
        data = json.loads(file.read_text())
        write(project / ".claude/settings.json", data)
        settings = load_settings(project, Flags(claude_code=True, trust=True))
        written = [
            (event, group.get("matcher", ""), handler)
            for event, groups in data.get("hooks", {}).items()
            for group in groups
            for handler in group["hooks"]
        ]

        assert [
            (it.event, it.matcher, it.command, it.condition, it.timeout, it.fault) for it in settings.hooks
        ] == [
            (event, matcher, handler["command"], handler.get("if", ""), handler.get("timeout", 600), "")
            for event, matcher, handler in written
            if handler["type"] == "command"
        ]
        for event, _, handler in written:
            skipped = f"{event} hooks of type {handler['type']}"
            assert (skipped in " ".join(settings.notices)) == (handler["type"] != "command")


@pytest.mark.parametrize(
    ("condition", "tool", "argument", "met"),
    [
        ("Bash(*git *commit*)", "Bash", "git add . && git -C . commit -m x", True),
        ("Bash(*git *commit*)", "Bash", "git status", False),
        ("Bash(*gh pr create*)", "Bash", "A=1 gh pr create --draft", True),
        ("Bash(*gh pr create*)", "Bash", "gh pr list", False),
        ("Edit(*.ts)", "Write", "src/a.ts", True),
        ("Edit(*.ts)", "Edit", "src/a.py", False),
        ("Edit(*.ts)", "Bash", "rm a.ts", False),
        ("Bash(rm", "Bash", "ls", True),  # it is broken, so the call will ask
    ],
)
def test_if_is_one_rule_about_the_call(project, hooks, condition, tool, argument, met):
    hooks.on("PreToolUse", "true", **{"if": condition})

    assert bool(Judge(load_settings(project)).hooks(tool, argument, Verdict.ALLOW)) == met


def test_the_target_of_a_linked_hook_is_protected(robota, project):
    (project / ".claude/hooks").mkdir(parents=True)
    (project / ".claude/hooks/guard.sh").symlink_to(write(project / "scripts/guard.sh", ""))

    run = robota("permissions", "check", "Write", "scripts/guard.sh", "--mode", "acceptEdits")

    assert "protected path" in run.stdout
