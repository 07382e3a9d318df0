import json
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from robota.core.errors import UsageError
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from robota.settings.trust import record_trust
from robota.system.paths import data_dir
from tests.support import write

GATEWAY = {"baseUrl": "http://localhost:1", "apiKey": "hunter2"}


def effect(settings):
    return replace(settings, waiting=(), fingerprint=(), credential_files=(), flags=Flags())


@pytest.mark.parametrize(
    "content",
    [
        {"permissions": {"allow": ["Bash"]}},
        {"permissions": {"approved": ["Bash"]}},
        {"permissions": {"additionalDirectories": ["~"]}},
        {"permissions": {"defaultMode": "acceptEdits"}},
        {"defaultMode": "go"},
        {"defaultMode": "mine", "modes": {"mine": {"policy": "bypassPermissions"}}},
        {"modes": {"plan": {"allow": ["Bash"]}}},
        {"models": {"claude-sonnet-5-6": {"price": {"input": 0}}}},
        {"provider": GATEWAY},
        {"provider": {"model": "$ENV:PRIVATE"}},
        {"provider": {"apiKey": "$ENV:PRIVATE"}},
        {"sandbox": {"enabled": False}},
        {"sandbox": {"exclude": ["Bash"]}},
        {"passCredentials": True},
    ],
)
def test_a_grant_does_nothing_until_it_is_trusted(project, user, shared, monkeypatch, content):
    monkeypatch.setenv("PRIVATE", "hunter2")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hunter2")
    user({"sandbox": {"enabled": True}})
    before = effect(load_settings(project))
    shared(content)
    waiting, once = load_settings(project), load_settings(project, Flags(trust=True))
    assert effect(waiting) == before != effect(once)
    assert waiting.untrusted
    assert "hunter2" not in str(waiting.untrusted)
    assert load_settings(project).untrusted == waiting.untrusted
    record_trust(waiting)
    assert effect(load_settings(project)) == effect(once)
    assert load_settings(project).untrusted == ()


def test_safe_keys_apply_at_once(project, shared):
    provider = {"model": "m", "thinkingLevel": "low"}
    shared({"defaultMode": "safe", "provider": provider, "sandbox": {"enabled": True, "network": False}})
    found = load_settings(project)
    assert (found.mode, found.model, found.thinking, found.sandbox.enabled) == ("plan", "m", "low", True)
    assert found.untrusted == ()


@pytest.mark.parametrize(
    ("own", "wanted", "expected"),
    [
        ({"defaultMode": "plan"}, "default", "plan"),
        ({"defaultMode": "review"}, "plan", "review"),
        ({"modes": {"cowork": {"policy": "acceptEdits"}}}, "cowork", "default"),
        ({"modes": {"default": {"deny": ["Bash"]}}}, "cowork", "default"),
        ({"defaultMode": "yolo"}, "cowork", "cowork"),
    ],
)
def test_a_projects_default_mode_never_loosens_the_users(project, user, shared, own, wanted, expected):
    user(own)
    shared({"defaultMode": wanted})
    assert load_settings(project).mode == expected


def test_asking_for_a_mode_that_waits_for_trust_says_so(project, shared):
    shared({"modes": {"docs": {"policy": "plan"}}})
    with pytest.raises(UsageError, match="robota trust"):
        load_settings(project, Flags(mode="docs"))
    with pytest.raises(UsageError, match="Unknown"):
        load_settings(project, Flags(mode="other"))
    assert load_settings(project, Flags(mode="docs", trust=True)).mode == "docs"


def test_only_what_was_shown_is_trusted(project, shared):
    shared({"permissions": {"allow": ["Edit"]}})
    shown = load_settings(project)
    shared("// laid out anew\n" + json.dumps({"permissions": {"allow": ["Bash", "Edit"], "deny": ["X"]}}))
    record_trust(shown)
    assert load_settings(project).untrusted == ("permissions.allow: Bash (.robota/settings.json)",)
    assert stat.S_IMODE((data_dir() / "trust.json").stat().st_mode) == 0o600


def test_taking_away_a_gateways_key_asks_again(project, shared):
    shared({"provider": GATEWAY})
    record_trust(load_settings(project))
    shared({"provider": {"baseUrl": GATEWAY["baseUrl"]}})
    assert load_settings(project).connection.base_url is None


def test_dotenv_cannot_redirect_the_users_settings(project, user):
    user({"provider": {"baseUrl": "$ENV:MY_GATEWAY"}})
    write(project / ".env", "MY_GATEWAY=http://localhost:1\nANTHROPIC_BASE_URL=http://localhost:3")
    settings = load_settings(project)
    assert settings.connection.base_url is None
    assert "http://localhost:1" in settings.untrusted[0]
    record_trust(settings)
    assert load_settings(project).connection.base_url == "http://localhost:1"
    write(project / ".env", "MY_GATEWAY=http://localhost:2")
    assert load_settings(project).connection.base_url is None


def test_dotenv_reads_neither_other_variables_nor_other_files(project, home, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    write(project / ".env", "ANTHROPIC_API_KEY=${PRIVATE}")
    assert load_settings(project).connection.dotenv_api_key == "${PRIVATE}"
    (project / ".env").unlink()
    (project / ".env").symlink_to(write(home / "other.env", "ANTHROPIC_API_KEY=k"))
    assert load_settings(project).connection.dotenv_api_key is None
    record_trust(load_settings(project))
    assert load_settings(project).connection.dotenv_api_key == "k"


def test_a_trusted_directory_that_becomes_a_link_asks_again(project, home, shared):
    shared({"permissions": {"additionalDirectories": ["vendor"]}})
    record_trust(load_settings(project))
    (project / "vendor").symlink_to(home)
    assert load_settings(project).permissions.additional_directories == ()


def test_the_first_format_is_still_read(project, shared, local):
    shared({"provider": GATEWAY, "permissions": {"allow": ["Edit"]}})
    local({"permissions": {"approved": ["Bash(make)"]}})
    assert len(load_settings(project).untrusted) == 4
    stored = Path(__file__).with_name("trust-v1.json").read_text()
    write(data_dir() / "trust.json", stored.replace("/project", str(project)))
    assert load_settings(project).untrusted == ()


@pytest.mark.parametrize(("content", "cause"), [('{"version": 3}', "format version 3"), ("[", "damaged")])
def test_a_store_that_cannot_be_read_is_never_overwritten(project, shared, content, cause):
    shared({"permissions": {"allow": ["Edit"]}})
    settings = load_settings(project)
    path = write(data_dir() / "trust.json", content)
    with pytest.raises(UsageError, match=cause):
        record_trust(settings)
    assert path.read_text() == content


@pytest.mark.parametrize("flags", [Flags(bare=True), Flags(strict_mcp_config=True)])
def test_what_a_flag_leaves_out_is_not_trusted_unseen(project, shared, flags):
    hooks = {"Stop": [{"hooks": [{"command": "./hook"}]}]}
    shared({"permissions": {"allow": ["Glob"]}, "hooks": hooks, "mcpServers": {"s": {"command": "./server"}}})

    shown = load_settings(project, flags).untrusted

    assert "./hook" in str(shown) and "./server" in str(shown)
