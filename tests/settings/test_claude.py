import pytest

from robota.core.errors import UsageError
from robota.settings.load import describe_settings, load_settings
from robota.settings.resolved import Flags
from robota.settings.switch import unread_notices
from robota.settings.trust import record_trust
from tests.support import git, write

ON, ALL = Flags(claude_code=True), Flags(claude_code=True, trust=True)
TEAM = {
    "permissions": {"allow": ["Bash(make:*)"], "deny": ["Read(.env)"], "additionalDirectories": ["../lib"]},
    "env": {"STAGE": "test", "PORT": 8080},
    "statusLine": {"type": "command"},
}
SERVERS = {"mcpServers": {"db": {"command": "db"}, "docs": {"command": "docs"}}}


@pytest.fixture
def claude(project):
    return lambda content: write(project / ".claude/settings.json", content)


def texts(rules):
    return [rule.text for rule in rules]


def granted(settings):
    permissions = settings.permissions
    rules = [text for text in texts(permissions.approved) if text != "Bash(@readonly)"]
    return rules, len(permissions.additional_directories), settings.command_environment.get("PORT")


@pytest.mark.parametrize("flags", [Flags(), Flags(trust=True), ON])
def test_denials_always_hold_and_grants_need_both_the_switch_and_trust(project, claude, flags):
    claude(TEAM)
    settings = load_settings(project, flags)

    assert texts(settings.permissions.deny) == ["Read(.env)"]
    assert granted(settings) == ([], 0, None)
    assert "permissions.a" in str(settings.untrusted if flags.claude_code else settings.unread)
    assert granted(load_settings(project, ALL)) == (["Bash(make:*)"], 1, "8080")


def test_a_project_that_turns_the_switch_on_is_trusted_with_one_question(project, claude, shared):
    claude(TEAM)
    shared({"claudeCode": True})
    waiting = load_settings(project)
    assert not waiting.claude_code and not waiting.permissions.approved
    assert all(word in str(waiting.untrusted) for word in ("claudeCode", "make", "env.STAGE: test"))

    record_trust(waiting)

    trusted = load_settings(project)
    assert (granted(trusted), trusted.untrusted) == ((["Bash(make:*)"], 1, "8080"), ())
    assert "Not used from .claude/settings.json: statusLine." in trusted.unused and not trusted.notices
    claude(TEAM | {"env": {"PORT": 1}})
    assert granted(load_settings(project)) == (["Bash(make:*)"], 1, None)


def test_the_switch_leaves_what_was_trusted_in_force(project, claude, shared):
    claude(TEAM)
    shared({"passCredentials": True})
    record_trust(load_settings(project))

    assert load_settings(project, ON).values.pass_credentials


def test_the_users_file_needs_only_the_switch_and_is_the_weakest(project, home, user, claude):
    write(
        home / ".claude/settings.json",
        {"env": dict.fromkeys("ABC", "claude"), "permissions": {"ask": ["Edit"]}},
    )
    user({"env": dict.fromkeys("BC", "robota")})
    claude({"env": {"C": "project"}})

    def values(flags, cwd=project):
        return [load_settings(cwd, flags).command_environment.get(name) for name in "ABC"]

    assert values(Flags()) == values(Flags(), home) == [None, "robota", "robota"]
    assert values(ON) == ["claude", "robota", "robota"]
    assert values(ALL) == ["claude", "robota", "project"]


@pytest.mark.parametrize(
    "content",
    ["{", "[]", {"permissions": 3}, {"permissions": {"deny": "Bash"}}, {"disabledMcpjsonServers": "db"}],
)
def test_a_broken_file_only_warns_while_the_switch_is_off(project, claude, content):
    claude(content)

    assert "not in force" in load_settings(project).notices[0]
    with pytest.raises(UsageError, match=r"\.claude/settings\.json"):
        load_settings(project, ON)


def test_a_fault_elsewhere_in_the_file_loses_no_denial(project, claude):
    claude({"env": 3, "permissions": {"allow": 3, "ask": 3, "deny": ["Bash(rm", "Read(.env)"]}})
    settings = load_settings(project)

    assert texts(settings.permissions.deny) == ["Read(.env)"]
    assert "Bash(rm" in str(settings.notices) and "permissions.ask" in str(settings.notices)


def test_a_denial_that_was_pasted_with_no_break_spaces_holds(project, claude):
    claude({"permissions": {"deny": ["Bash(git\xa0push:*)"]}})

    assert "Bash(git push:*)" in texts(load_settings(project).permissions.deny)


def test_the_denials_of_a_package_hold_when_robota_starts_in_it(project):
    write(project / "app/.claude/settings.json", {"permissions": {"deny": ["Read(/key)"], "allow": ["Bash"]}})
    settings = load_settings(project / "app", ALL)

    assert [(rule.text, rule.root) for rule in settings.permissions.deny] == [("Read(/key)", project / "app")]
    assert granted(settings)[0] == [] and "permissions.allow" in settings.unused[0]


def test_the_denials_of_an_enclosing_project_hold_and_nothing_else_of_it(project, claude):
    claude(TEAM)
    write(project / ".claude/settings.local.json", "{")
    git(project, "init", "-q", "vendor/lib")
    settings = load_settings(project / "vendor/lib", ALL)

    assert [(rule.text, rule.root) for rule in settings.permissions.deny] == [("Read(.env)", project)]
    assert granted(settings) == ([], 0, None) and "not in force" in settings.notices[0]


@pytest.mark.parametrize("place", ["../linked", ".claude/worktrees/nested"])
def test_what_the_main_tree_restricts_holds_in_a_worktree_with_files_of_its_own(project, place):
    git(project, "commit", "-q", "--allow-empty", "-m", "first")
    git(project, "worktree", "add", "-q", place)
    tree, local = (project / place).resolve(), ".claude/settings.local.json"
    write(project / local, {"permissions": {"deny": ["Read(/key)"]}, "disabledMcpjsonServers": ["db"]})
    write(tree / local, {"permissions": {"allow": ["Read"]}})
    write(tree / ".mcp.json", SERVERS)
    settings = load_settings(tree, ALL)

    assert {rule.root for rule in settings.permissions.deny} == {project, tree}
    assert list(settings.mcp_servers) == ["docs"]


@pytest.mark.parametrize(
    "file", [".claude/settings.json", ".claude/settings.local.json", "../home/.claude/settings.json"]
)
def test_a_server_that_was_turned_off_neither_starts_nor_waits_for_trust(project, file):
    write(project / ".mcp.json", SERVERS)
    write(project / file, {"disabledMcpjsonServers": ["db"]})
    settings = load_settings(project, ALL)

    assert list(settings.mcp_servers) == ["docs"]
    assert settings.unused == ("Turned off by disabledMcpjsonServers: db.",)
    assert [line.split(":")[0] for line in load_settings(project, ON).untrusted] == ["mcpServers.docs"]


def test_servers_outside_mcp_servers_are_not_passed_over_in_silence(project):
    write(project / ".mcp.json", SERVERS["mcpServers"])

    assert 'belong inside "mcpServers"' in load_settings(project, ALL).notices[0]


def test_only_a_guard_that_is_not_enforced_is_named_at_every_start(project, claude):
    claude({"theme": "dark", "sandbox": {"enabled": True}})
    settings = load_settings(project, ALL)

    assert settings.notices == ("Not enforced from .claude/settings.json: sandbox.",)
    assert unread_notices(settings) == ["Not used from .claude/settings.json: theme."]


def test_env_shows_no_secret_and_hands_over_no_credential(project, user):
    user({"env": {"NPM_TOKEN": "hunter2", "ANTHROPIC_API_KEY": "hunter2"}})
    settings = load_settings(project)

    assert settings.command_environment["NPM_TOKEN"] == "hunter2"
    assert "ANTHROPIC_API_KEY" not in settings.command_environment
    assert "ANTHROPIC_API_KEY does not steer robota" in settings.notices[0]
    assert "hunter2" not in str(describe_settings(project))


@pytest.mark.parametrize("env", [{"A=B": "c"}, {"": "c"}, {"A": "\0"}, {"A": ["b"]}])
def test_a_variable_that_cannot_be_set_is_an_error(project, user, env):
    user({"env": env})

    with pytest.raises(UsageError, match=r"settings\.json, line"):
        load_settings(project)


def test_a_key_that_only_resembles_a_setting_is_not_reported_as_held_back(project):
    write(project / ".claude/settings.json", {"mcpServersNote": "x"})
    assert load_settings(project).held_back("mcpServers") == []

    write(project / ".mcp.json", {"mcpServers": {"docs": {"command": "./docs"}}})
    (warning,) = load_settings(project).held_back("mcpServers")
    assert warning.endswith("mcpServers (.mcp.json)")
