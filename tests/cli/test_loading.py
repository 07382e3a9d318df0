"""What a run has not loaded when its first request goes out."""

import subprocess
import sys

import pytest

from robota.engine import preloading
from tests.fake_api import calls, says
from tests.support import write

ON_FIRST_USE = (
    "robota.shell.",
    "robota.permissions.coverage",
    "robota.permissions.line_judge",
    "robota.permissions.placing",
    "robota.permissions.propose",
    "robota.permissions.sandbox_paths",
    "robota.permissions.shell_",
    "robota.undo.assessing",
    "robota.undo.describing",
    "robota.undo.planning",
    "robota.undo.store",
    "robota.engine.actions.reversals",
    "robota.engine.commands.",
    "robota.engine.hooks.process",
    "robota.execution.guard.",
    "robota.execution.sandbox.findings",
    "robota.tools.mcp.connection",
    "robota.tools.search.finder",
    "robota.tools.search.walk",
)


def loaded_by_a_run(project, *arguments):
    command = [sys.executable, "-v", "-m", "robota", "-p", "hi", *arguments]
    run = subprocess.run(
        command, cwd=project, input="", capture_output=True, text=True, check=True, timeout=90
    )
    return {line.split("'")[1] for line in run.stderr.splitlines() if line.startswith("import '")}


@pytest.mark.parametrize("rules", [[], ["--allowedTools", "Bash(ls *)", "--disallowedTools", "Bash(rm *)"]])
def test_a_run_without_calls_loads_nothing_that_only_calls_and_commands_need(api, project, rules):
    api.script(says("Hello."))

    loaded = loaded_by_a_run(project, *rules)

    assert "robota.permissions.gate" in loaded
    assert [name for name in loaded if name.startswith(ON_FIRST_USE)] == []


def test_the_first_call_loads_what_later_ones_need(api, project):
    write(project / "a.txt", "text\n")
    api.script(calls("Read", filePath="a.txt"), says("Done."))

    assert loaded_by_a_run(project) >= set(preloading.FOR_CALLS)
