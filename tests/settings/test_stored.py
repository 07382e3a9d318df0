"""What each release stored. Its `trust.json` in `stored/` was written by that release, for `trees`."""

import json
from pathlib import Path

import pytest

from robota.provider.connect import credential_source
from robota.settings.load import load_settings
from robota.settings.save import add_rules
from robota.settings.trust import VERSION, offered_projects, record_trust
from robota.system.paths import data_dir
from tests.support import git, write

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=["c2be6cb", "9072ed4"])
def release(request):
    return request.param


@pytest.fixture
def example(release):
    return (STORED / release / "settings.example.json").read_text()


@pytest.fixture
def trees(project, release, example):
    """A main tree and a worktree, each with a gateway and a saved rule of its own, all trusted."""
    git(project, "commit", "-q", "--allow-empty", "-m", "first")
    git(project, "worktree", "add", "-q", "../topic")
    main, topic = project, project.with_name("topic")
    for port, tree in enumerate((main, topic), 1):
        settings = example.replace('"baseUrl": null', f'"baseUrl": "http://localhost:{port}"')
        write(tree / ".robota/settings.json", settings)
        write(
            tree / ".robota/settings.local.json", {"permissions": {"approved": [f"Bash(make {tree.name})"]}}
        )
        assert len(load_settings(tree).untrusted) == 3
    stored = (STORED / release / "trust.json").read_text()
    write(data_dir() / "trust.json", stored.replace("/trees", str(project.parent)))
    return main, topic


def test_trust_holds_in_every_tree_before_and_after_the_file_is_rewritten(trees, release):
    def trusted():
        return [
            (it.untrusted, it.connection.base_url) for it in map(load_settings, trees)
        ], offered_projects()

    expected = [((), "http://localhost:1"), ((), "http://localhost:2")]
    offered = {trees[0]} if release == "9072ed4" else set()
    assert trusted() == (expected, offered)

    add_rules(trees[0], {"approved": ["Bash(ls)"]})

    stored = json.loads((data_dir() / "trust.json").read_text())
    assert (stored["version"], list(stored["projects"])) == (VERSION, [str(trees[0])])
    assert trusted() == (expected, offered)


def test_new_trust_in_a_worktree_replaces_only_what_was_accepted_there(trees):
    main, topic = trees
    before = (topic / ".robota/settings.json").read_text()
    write(topic / ".robota/settings.json", before.replace("localhost:2", "localhost:3"))
    assert load_settings(topic).untrusted

    record_trust(load_settings(topic))

    assert load_settings(main).untrusted == load_settings(topic).untrusted == ()
    write(topic / ".robota/settings.json", before)
    assert "localhost:2" in load_settings(topic).untrusted[0]


def test_a_copy_of_the_example_opens_as_the_users_settings(project, user, example, monkeypatch):
    user(example)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    assert credential_source(load_settings(project).connection) == "ANTHROPIC_AUTH_TOKEN"

    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    settings = load_settings(project)

    assert credential_source(settings.connection) and settings.connection.api_key == "key"
    assert (settings.notices, len(settings.permissions.allow), len(settings.permissions.deny)) == ((), 3, 3)


def test_a_copy_of_the_example_in_a_project_needs_trust_only_for_its_allow_rules(project, shared, example):
    shared(example)
    settings = load_settings(project)
    assert [line.split(":")[0] for line in settings.untrusted] == ["permissions.allow"]
    assert settings.notices == ()
