"""What asks in `auto`. Every command here is judged, and none is run."""

import json
from dataclasses import replace

import pytest

from robota.core.access import ShellLine
from robota.core.errors import UsageError
from robota.core.modes import MODES
from robota.execution.sandbox.bubblewrap import availability
from robota.settings.load import load_settings
from tests.permissions.scene import decide, make_gate, verdict
from tests.support import shared_data, write


def placed(project, command, **rules):
    gate = make_gate(project, **rules)
    judged = gate.judge("Bash", ShellLine(command, str(project)), MODES["auto"])
    place = gate.placement(judged)
    return str(judged.decision.verdict), "inside" if place.confined else "outside"


@pytest.mark.parametrize(
    ("expected", "commands"),
    [
        (
            ("allow", "inside"),
            ["npm test | tail", "git log $X | wc", "make > $OUT", "git apply a.patch && make"],
        ),
        (("allow", "inside"), ["git init a && cd a && git commit -m x", "cd /tmp/a && git add . && make"]),
        (("allow", "inside"), ["git rebase -x make main", "git rebase --exe=make", "git merge -sours a"]),
        (("allow", "inside"), ["git -c core.hooksPath=h commit", "PATH=bin git add .", "./git add ."]),
        (("allow", "inside"), ["git branch $FLAG a", "git rebase --onto -- -x make", "git config a.b c"]),
        (("allow", "inside"), ["git add -A && git commit -m x 2>&1 | tail -3; echo $?", "git branch -d a"]),
        (("allow", "inside"), ['git stash push -m "$NAME"', "git reset --hard", "git checkout -b fix-Bug"]),
        (
            ("ask", "inside"),
            ["git branch -D a", "git branch --del --forc a", "git branch -df a", "git tag -d v1"],
        ),
        (
            ("ask", "inside"),
            ["git stash drop", "git stash clear", "git gc --prune=now", "git reset --hard HEAD~2"],
        ),
        (("allow", "inside"), ["git checkout -- . && git clean -fd"]),
        (("ask", "inside"), ["git reset --hard && git clean -fdx"]),
        (("ask", "inside"), ["git clean -fdx", "git clean -fX"]),
        (("ask", "outside"), ["git push", "git pull 2>&1 | tail", "gh pr list", "docker ps", "git fetch -q"]),
        (("allow", "inside"), ["make && git commit -m x", "git add . > log", "git commit -m $(make)"]),
        (("ask", "outside"), ["git commit -m x && git push", "gh pr view | python x.py"]),
    ],
)
def test_where_a_line_runs_and_whether_it_asks(project, expected, commands):
    assert {command: placed(project, command) for command in commands} == dict.fromkeys(commands, expected)


@pytest.mark.parametrize(
    ("allow", "expected"),
    [(["Bash"], "ask"), (["Bash(make *)", "Bash(git push *)"], "ask"), (["Bash(make && git push)"], "allow")],
)
def test_no_wildcard_takes_a_confined_command_outside_with_a_push(project, allow, expected):
    decision = decide(make_gate(project, allow=allow), "make && git push", "auto")

    assert str(decision.verdict) == expected
    assert expected == "allow" or "outside the sandbox" in decision.explain()


def test_rules_still_hold(project):
    assert placed(project, "git push | tail", allow=["Bash(git push *)"]) == ("allow", "outside")
    assert placed(project, "git branch -D a", allow=["Bash(git branch *)"]) == ("allow", "inside")
    assert placed(project, "git commit", deny=["Bash(git commit *)"])[0] == "deny"
    assert placed(project, "make > $OUT", deny=["Edit(Makefile)"])[0] == "ask"


@pytest.mark.parametrize(
    ("mode", "allow", "expected"),
    [
        ("yolo", [], "ask"),
        ("auto", ["Bash", "Bash(ls *)"], "ask"),
        ("plan", [], "deny"),
        ("auto", ["Bash(ls ~)"], "allow"),
    ],
)
def test_only_an_exact_rule_covers_the_way_out(project, mode, allow, expected):
    judged = make_gate(project, allow=allow).judge("Bash", ShellLine("ls ~", str(project), True), MODES[mode])

    assert str(judged.decision.verdict) == expected


def test_four_real_commands_in_five_run_unasked(project):
    lines = shared_data("more-commands/commands.jsonl").read_bytes().splitlines()
    gate = make_gate(project)

    verdicts = [
        verdict(gate, json.loads(line)["command"].replace("{root}", str(project)), "auto") for line in lines
    ]

    print({name: verdicts.count(name) for name in set(verdicts)})
    assert verdicts.count("allow") >= 0.8 * len(verdicts)


def test_a_project_cannot_choose_auto_or_its_network_without_trust(project):
    write(project / ".robota/settings.json", {"defaultMode": "auto", "sandbox": {"network": "rules"}})

    settings = load_settings(project)

    assert (settings.mode, settings.sandbox.network) == ("default", False)


def test_without_a_working_sandbox_auto_is_not_entered(robota, api, home, monkeypatch):
    write(home / "bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))

    started, examined = robota("-p", "go", "--mode", "auto"), robota("doctor", "--mode", "auto")

    assert started.returncode == 2 and "sandbox" in started.stderr and api.requests == []
    assert "FAIL  sandbox" in examined.stdout


def test_the_remedy_for_apparmor_is_given_where_it_is_the_cause(home, monkeypatch):
    write(home / "bin/bwrap", "#!/bin/sh\nexit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setattr(availability, "APPARMOR_SWITCH", write(home / "switch", "1\n"))
    monkeypatch.setattr(availability.sys, "platform", "linux")

    with pytest.raises(UsageError, match=r"(?s)Ubuntu 24.04.*userns,.*/etc/apparmor.d/bwrap"):
        availability.find_bubblewrap()


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("plan", "deny"), ("default", "ask"), ("acceptEdits", "allow"), ("bypassPermissions", "allow")],
)
def test_an_adjusted_auto_follows_its_policy_in_the_sandbox(project, policy, expected):
    gate, mode = make_gate(project), replace(MODES["auto"], policy=policy)

    judged = gate.judge("Bash", ShellLine("make", str(project)), mode)

    assert (str(judged.decision.verdict), gate.placement(judged).confined) == (expected, True)
