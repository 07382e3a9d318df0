import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from robota.core.errors import UsageError
from robota.core.models import MODELS, Price
from robota.core.modes import MODES
from robota.settings.layers import find_root
from robota.settings.load import Setting, describe_settings, load_settings
from robota.settings.reading import read_json
from robota.settings.resolved import Flags, RuleText
from tests.permissions.scene import Gate
from tests.support import REPOSITORY, shared_data, write

DENY = '{\n  "permissions": {\n    "deny": ["Read(café/**)", "Bash(curl http://a/* ,])"]\n  }\n}\n'


def texts(rules):
    return [rule.text for rule in rules]


def test_the_example_loads_and_asks_trust_only_for_its_allow_rules(project, shared):
    shared((REPOSITORY / "settings.example.json").read_text())
    write(project / ".env", (REPOSITORY / ".env.example").read_text())
    assert [line.split(":")[0] for line in load_settings(project).untrusted] == ["permissions.allow"]
    settings = load_settings(project, Flags(trust=True))
    assert "Bash(@readonly)" in texts(settings.permissions.allow)
    assert [test.mode for test in settings.permissions.tests] == [None, None, "plan"]
    assert (settings.notices, settings.connection.dotenv_api_key) == ((), None)


def test_each_layer_beats_those_below_it(project, user, shared, local, monkeypatch):
    for name, layer in {"user": user, "shared": shared, "local": local}.items():
        layer({"provider": {"model": name}})
        assert load_settings(project).model == name
    monkeypatch.setenv("ANTHROPIC_MODEL", "environment")
    assert load_settings(project).model == "environment"
    assert load_settings(project, Flags(model="flag")).model == "flag"


def test_no_layer_removes_a_denial(project, user, shared, local):
    user({"permissions": {"deny": ["A"]}, "modes": {"build": {"deny": ["M"]}}})
    shared({"permissions": {"deny": []}, "modes": {"act": {"deny": ["N"]}}})
    local({"permissions": None})
    settings = load_settings(project, Flags(deny=("Bash(a, b), Edit,", "Write")))
    assert texts(settings.permissions.deny) == ["A", "Bash(a, b)", "Edit", "Write"]
    assert settings.modes["build"].deny == ("M", "N")


@pytest.mark.parametrize(
    "content",
    [
        *(DENY.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        DENY.replace("\n", "\r\n"),
        "// it's a \"note\n" + DENY.replace('"]', '", /* ] */ ], // more'),
        DENY.replace("  }\n", '  },\n  "permissions": {"deny": [], "deny": null}\n'),
    ],
)
def test_an_ordinary_file_gives_the_same_denials_however_it_was_saved(project, shared, content):
    shared(content)
    assert texts(load_settings(project).permissions.deny) == ["Read(café/**)", "Bash(curl http://a/* ,])"]


def test_a_denial_pasted_with_no_break_spaces_still_denies(project, shared):
    shared('{"permissions":\xa0{"deny": ["Bash(rm\xa0*)"]}}')
    assert "Bash(rm *)" in texts(load_settings(project).permissions.deny)


@pytest.mark.parametrize("content", ["", "\ufeff", "// nothing yet", '{"$schema": "x"}'])
def test_an_empty_file_is_ordinary(project, shared, content):
    shared(content)
    assert load_settings(project).notices == ()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"permissions": {"deny": ["a" "b"]}', "not valid JSON"),
        (r'"permissions": {"deny": ["Bash(find * \;)"]}', "backslash"),
        ('/* "permissions": {}', "not valid JSON"),
        ("“permissions”: {}", "straight double quotes"),
        ('"permissions": {"deny": "Bash"}', "permissions.deny should be a valid list"),
        ('"permissions": {"deny": [3]}', "deny[0] should be a valid string"),
        ('"permissions": {"denny": []}', "Did you mean deny"),
        ('"permisions": {}', "Did you mean permissions"),
        ('"deny": ["Bash"]', "denial could be lost"),
        ('"modes": {"build": {"blockTools": ["Bash"]}}', "denial could be lost"),
        ('"permissions": {"tests": [{"tool": "Bash"}]}', "needs argument and verdict"),
        ('"defaultMode": "paln"', "Did you mean plan"),
        ('"modes": {"x": {"policy": "yolo"}}', "unknown policy"),
        ('"provider": {"baseUrl": "localhost:80"}', "not a URL"),
        ('"provider": {"maxRetries": -1}', "greater than or equal to 0"),
        ('"provider": {"name": "opnai"}', "unknown provider"),
        ('"sandbox": {"enabled": "false"}', "boolean"),
        ('"models": {"m": {"price": {"input": 1}}}', "input and output"),
    ],
)
def test_a_broken_file_stops_the_launch_with_file_line_and_cause(project, user, line, cause):
    user(f"{{\n// note\n{line}\n}}")
    with pytest.raises(UsageError, match=r"settings\.json, line 3") as error:
        load_settings(project)
    assert cause in str(error.value)


def test_a_pipe_in_place_of_a_file_does_not_hang(project):
    (project / ".robota").mkdir()
    os.mkfifo(project / ".env")
    assert load_settings(project).connection.dotenv_api_key is None
    os.mkfifo(project / ".robota/settings.json")
    with pytest.raises(UsageError, match="not a regular file"):
        load_settings(project)


@pytest.mark.parametrize(
    "flags", [Flags(mode="x"), Flags(thinking="x"), Flags(add_dirs=(Path("x"),)), Flags(base_url="x")]
)
def test_a_bad_flag_is_named(project, flags):
    with pytest.raises(UsageError, match=r"^--"):
        load_settings(project, flags)


def test_a_harmless_misspelling_is_a_warning(project, user):
    user({"provider": {"modle": "x"}, "modes": {"plna": {"strict": True}}})
    first, second = load_settings(project).notices
    assert "Did you mean model?" in first
    assert "Did you mean plan?" in second


def test_modes_are_changed_added_and_disabled(project, user):
    modes = {
        "audit": {"thinkingLevel": None, "extraInstructions": ["One.", "Two."], "allow": []},
        "yolo": {"enabled": False},
        "docs": {"policy": "full", "instructions": "Write.", "strict": True},
    }
    user({"modes": modes, "permissions": {"defaultMode": "Docs"}})
    settings = load_settings(project)
    review, docs = settings.modes["review"], settings.modes[settings.mode]
    assert (review.thinking_level, review.allow) == (None, ())
    assert review.instructions == MODES["review"].instructions + "\nOne.\nTwo."
    assert (docs.policy, docs.instructions, docs.strict) == ("acceptEdits", "Write.", True)
    assert "yolo" not in settings.modes


def test_models_are_laid_over_the_table(project, user):
    known = {"price": {"output": 7}}
    user(
        {
            "models": {
                "claude-haiku-4-5": known,
                "m": {"contextWindow": 8192, "price": {"input": 1, "output": 2}},
            }
        }
    )
    models = load_settings(project).models
    assert models["claude-haiku-4-5"].price == Price(1, 7, 0.10)
    assert models["claude-haiku-4-5"].max_output == MODELS["claude-haiku-4-5"].max_output
    assert (models["m"].context_window, models["m"].price) == (8192, Price(1, 2, 0.1))


def test_a_variable_comes_from_the_environment_then_dotenv_else_is_absent(project, user, monkeypatch):
    user({"provider": {"apiKey": "$ENV:MY_KEY"}})
    assert load_settings(project).connection.api_key is None
    write(project / ".env", '\ufeffexport MY_KEY="from-file" # note\r\n')
    assert load_settings(project).connection.api_key == "from-file"
    assert load_settings(project).credential_files == (project / ".env",)
    monkeypatch.setenv("MY_KEY", "from-environment")
    assert load_settings(project).connection.api_key == "from-environment"


def test_commands_get_neither_credentials_nor_dotenv(project, user, monkeypatch):
    secrets = {"MY_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"}
    for name in secrets:
        monkeypatch.setenv(name, "secret")
    write(project / ".env", "ONLY_IN_DOTENV=x\nANTHROPIC_API_KEY=k")
    user({"provider": {"apiKey": "$ENV:MY_KEY"}})
    assert set(os.environ) ^ set(load_settings(project).command_environment) == secrets
    user({"passCredentials": True})
    assert load_settings(project).command_environment == dict(os.environ)
    assert "ONLY_IN_DOTENV" not in os.environ


def test_an_enclosing_project_lends_its_denials_and_no_grant(project, shared):
    shared({"permissions": {"deny": ["Read(/x)"], "allow": ["Bash"]}})
    write(project / "module/.git", "gitdir: elsewhere")
    settings = load_settings(project / "module", Flags(trust=True))
    assert settings.permissions.deny == (
        RuleText("Read(/x)", str(project / ".robota/settings.json"), project),
    )
    assert settings.permissions.allow == ()


def test_an_enclosing_project_lends_the_denials_of_its_modes(project, shared):
    shared({"modes": {"act": {"deny": ["Edit(/module/a)"], "policy": "plan"}}})
    write(project / "module/.git", "gitdir: elsewhere")
    settings = load_settings(project / "module")
    calls = [("a", "build"), ("b", "build"), ("a", "debug")]
    decisions = [Gate(settings).decide("Write", {"filePath": f}, settings.modes[mode]) for f, mode in calls]
    assert [str(decision.verdict) for decision in decisions] == ["deny", "allow", "allow"]


def test_the_users_folder_is_never_a_project(home, user):
    user({"permissions": {"allow": ["Edit"]}})
    (home / "notes").mkdir()
    assert find_root(home / "notes") == (home / "notes").resolve()
    settings = load_settings(home)
    assert (texts(settings.permissions.allow), settings.untrusted) == (["Edit"], ())


def test_the_description_gives_sources_and_masks_secrets(project, user):
    user({"provider": {"apiKey": "hunter2", "baseUrl": "http://me:hunter2@localhost/?key=hunter2"}})
    rows = describe_settings(project, Flags(model="m", deny=("A,B",)))
    assert "hunter2" not in str(rows)
    assert Setting("provider.model", "m", "--model") in rows
    assert Setting("provider.baseUrl", "http://***@localhost/?***", "~/.robota/settings.json") in rows
    assert [row.value for row in rows if row.key == "permissions.deny"] == ["A", "B"]


def test_a_plain_file_loads_without_the_heavy_libraries(project, shared):
    shared({"permissions": {"deny": ["A"], "allow": ["B"]}})
    code = (
        "import sys, pathlib, robota.settings.load as s; s.load_settings(pathlib.Path()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dotenv", "filelock", "yaml"} & set(loaded)


def test_real_claude_code_files_are_read():
    found = [read_json(path) for path in shared_data("claude-settings").glob("*.json")]
    assert found
    assert all("permissions" in data for data in found)


@pytest.mark.parametrize(
    ("name", "codec", "stray"),
    [
        ("año", "cp1252", b""),
        ("clés", "cp1252", b""),
        ("Übersicht", "cp1252", b""),
        ("données", "utf-8", b"// \xe9"),
    ],
)
def test_a_denial_keeps_its_accents_in_a_file_that_is_not_valid_utf8(project, shared, name, codec, stray):
    shared(('{"permissions":{"deny":["Read(' + name + '/**)"]}}').encode(codec) + stray)

    settings = load_settings(project)
    assert [rule.text for rule in settings.permissions.deny] == [f"Read({name}/**)"]
    assert ["not UTF-8" in notice for notice in settings.notices] == [True]


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({"extraInstructions": "Mine."}, {"instructions": "Mine."}),
        ({"description": "mine", "allow": []}, {"description": "mine", "allow": ()}),
        ({"policy": "default"}, {"policy": "default"}),
        ({"deny": ["Edit"]}, {"deny": (*MODES["auto"].deny, "Edit")}),
    ],
)
def test_settings_adjust_auto_and_it_keeps_its_sandbox(project, user, given, changed):
    user({"modes": {"auto": given}})
    mode = load_settings(project).modes["auto"]
    assert mode.sandboxed and mode == replace(MODES["auto"], **changed)


def test_a_project_needs_trust_to_start_in_auto_however_the_user_adjusted_it(project, user, shared):
    user({"modes": {"auto": {"policy": "default", "allow": []}}})
    shared({"defaultMode": "auto"})
    assert load_settings(project).mode == "default"
