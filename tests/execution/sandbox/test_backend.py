"""What any back end is given, and when one is loaded."""

from pathlib import Path

import pytest
from pathspec import GitIgnoreSpec

from robota.engine.sandboxing import confinement
from robota.permissions.gate import Gate
from robota.settings.load import load_settings
from robota.tools.toolbox import built_in
from tests.fake_api import calls, says
from tests.support import write


def covers(patterns, path):
    def matches(base, glob):
        return not glob or GitIgnoreSpec.from_lines([glob]).match_file(path.relative_to(base))

    return any(path.is_relative_to(base) and matches(base, glob) for base, glob in patterns)


def test_the_patterns_cover_files_to_come_and_agree_with_the_paths_once_they_exist(project, home):
    deny = ["Read(*.pem)", "Read(/keys/**)", "Read(~/notes/*.txt)", "Edit(/db/*.sql)", "Bash(rm *)"]
    write(home / ".robota/settings.json", {"permissions": {"deny": deny, "ask": ["Read(*.md)"]}})
    settings = load_settings(project)
    given = confinement(Gate(settings, built_in().kinds), settings, settings.modes["default"])
    hidden = [project / "a/b.pem", project / "keys/id", home.resolve() / "notes/a.txt"]
    protected = [project / "db/1.sql", project / "app/.envrc", project / ".claude/settings.json"]
    files = [*hidden, *protected, project / "README.md", project / "app/db/1.sql", project / "app/keys/id"]

    for paths, wanted in ((given.hidden, hidden), (given.protected, protected)):
        assert [file for file in files if covers(paths.patterns(), file)] == wanted
    for file in files:
        write(file, "")
    for paths, wanted in ((given.hidden, hidden), (given.protected, protected)):
        assert [file for file in files if any(map(file.is_relative_to, paths.paths()))] == wanted


@pytest.mark.parametrize(("mode", "is_loaded"), [("yolo", False), ("auto", True)])
def test_a_back_end_is_loaded_only_for_a_sandboxed_mode(request, robota, api, monkeypatch, mode, is_loaded):
    if is_loaded:
        request.getfixturevalue("bubblewrap")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    api.script(calls("Bash", command="touch a"), says("Done."))

    run = robota("-p", "go", "--mode", mode)

    assert Path("a").exists()
    assert ("robota.execution.sandbox.bubblewrap" in run.stderr) is is_loaded
