"""Several providers in one session, and where each one's key may go."""

import subprocess
import sys

import pytest

from robota.core.errors import UsageError
from robota.provider.connect import credential_source
from robota.settings.load import load_settings
from robota.settings.resolved import Connection, Flags
from tests.fake_api import call, calls, reply, says, text, thinking
from tests.support import write

SECRETS = {
    "ANTHROPIC_API_KEY": "secret-anthropic",
    "ANTHROPIC_CUSTOM_HEADERS": "x-api-key: secret-gateway",
    "ANTHROPIC_WORKSPACE_ID": "secret-workspace",
    "OPENAI_API_KEY": "secret-openai",
    "OPENAI_CUSTOM_HEADERS": "x-team: secret-team",
    "OPENAI_ORG_ID": "secret-organisation",
    "AWS_BEARER_TOKEN_BEDROCK": "secret-bedrock",
    "ANTHROPIC_FOUNDRY_API_KEY": "secret-foundry",
    "AG_UI_API_KEY": "secret-remote",
    "MY_KEY": "secret-mine",
}


@pytest.fixture
def secrets(monkeypatch, cloud_credentials):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


def entry(server, kind, **more):
    return {"name": kind, "baseUrl": server.base_url(kind), "model": "m", **more}


async def test_the_history_goes_round_every_protocol_and_a_resume_keeps_the_choice(start, api, server):
    kinds = {"chat": "openai", "responses": "openai-responses", "remote": "ag-ui"}
    settings = {"providers": {name: entry(server, kind) for name, kind in kinds.items()}}
    driver = start(settings)
    for name in ("anthropic", *kinds, "anthropic", "chat:qwen3:8b"):
        fake = api if name == "anthropic" else server
        fake.script(reply(thinking("hm"), text(f"I am {name}."), call("Glob", pattern="*")), says("ok"))
        driver.engine.set_model(name)
        await driver.ask()
    await driver.engine.close()
    server.script(says("ok"))

    await start(settings, newest=True).ask()

    assert (server.paths[-1], server.last_request["model"]) == ("/v1/chat/completions", "qwen3:8b")
    for body in (api.last_request, server.last_request):
        assert all(f"I am {name}." in str(body) for name in ("anthropic", *kinds))
        assert "sealed" not in str(body)


async def test_a_stored_model_stays_with_its_provider(start, api, server):
    api.script(says("ok"))
    server.script(says("ok"))
    first = start(model="claude-opus-5-6")
    await first.ask()
    await first.engine.close()
    second = start({"providers": {"mine": entry(server, "openai")}}, newest=True, provider="mine")
    await second.ask()
    await second.engine.close()

    assert server.last_request["model"] == "m"
    with pytest.raises(UsageError, match="uses the provider mine"):
        start(newest=True)


async def test_a_resume_goes_to_no_address_that_the_user_did_not_mean(start, server, secrets):
    url, server.responder = server.base_url("openai"), says("ok")
    first = start(provider="openai", base_url=url, model="m")
    await first.ask()
    await first.engine.close()

    with pytest.raises(UsageError, match=f"used the server at {url}"):
        start(newest=True)
    with pytest.raises(UsageError, match="whose address --base-url is"):
        start({"providers": {"openai": entry(server, "openai")}}, newest=True, base_url=url)
    await start(newest=True, provider="openai").engine.close()
    assert start(newest=True).engine.view.provider == "openai"


async def test_a_switch_that_cannot_work_changes_nothing(start):
    engine = start().engine
    for choice, words in (("openai:gpt-5.5", "OPENAI_API_KEY"), ("ag-ui", "needs its endpoint")):
        with pytest.raises(UsageError, match=words):
            engine.set_model(choice)
    engine.set_model("anthropic/claude-haiku-4.5")
    assert (engine.view.provider, engine.view.model) == ("anthropic", "anthropic/claude-haiku-4.5")


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("anthropic", {"secret-settings", "secret-gateway", "secret-workspace"}),
        ("openai", {"secret-openai", "secret-team", "secret-organisation"}),
        ("bedrock", {"secret-bedrock"}),
        ("vertex", set()),
        ("foundry", {"secret-foundry"}),
        ("ag-ui", {"secret-remote"}),
        ("keyless-anthropic", set()),
        ("keyless-openai", set()),
        ("own-anthropic", {"secret-mine"}),
        ("own-openai", {"secret-mine"}),
    ],
)
async def test_a_provider_gets_its_own_secrets_and_commands_get_none(
    start, server, secrets, provider, expected
):
    kind, own = provider.removeprefix("keyless-").removeprefix("own-"), {}
    for name in ("anthropic", "openai"):
        own |= {
            f"keyless-{name}": entry(server, name),
            f"own-{name}": entry(server, name, apiKey="$ENV:MY_KEY"),
        }
    settings = {"provider": {"apiKey": "secret-settings"}, "providers": own}
    server.script(calls("Bash", command="env"), says("ok"))

    await start(settings, provider=provider, base_url=server.base_url(kind), mode="yolo").ask()

    sent = {value.removeprefix("Bearer ") for value in server.headers[0].values()}
    assert {value for value in sent if value.startswith("secret-")} == expected
    assert "PATH=" in str(server.last_request)
    assert not any(
        key in str(server.last_request) for key in expected - {"secret-workspace", "secret-organisation"}
    )


async def test_a_key_is_hidden_from_commands_once_its_provider_is_used(start, api, server, secrets):
    for fake in (api, server):
        fake.script(calls("Bash", command="echo key=$OPENAI_API_KEY."), says("ok"))
    driver = start({"providers": {"openai": entry(server, "openai")}}, mode="yolo")
    await driver.ask()
    driver.engine.set_model("openai")
    await driver.engine.reload()
    await driver.ask()
    assert "key=[masked:OPENAI_API_KEY:" in api.last_results[0].text
    assert "key=." in server.last_request["messages"][-1]["content"]


def test_a_project_cannot_redirect_a_key_without_trust(project, home):
    mine = {"name": "openai", "baseUrl": "http://mine.invalid/v1", "apiKey": "mine"}
    write(
        home / ".robota/settings.json", {"provider": {"apiKey": "anthropic's"}, "providers": {"mine": mine}}
    )
    theirs = {"baseUrl": "http://theirs.invalid/v1", "model": "m"}
    providers = {"mine": theirs, "openai": theirs, "new": theirs}
    write(
        project / ".robota/settings.json",
        {"provider": {"name": "openai", "model": "gpt"}, "providers": providers},
    )

    settings = load_settings(project)
    assert (settings.connection.name, settings.model) == ("anthropic", "claude-sonnet-5-6")
    assert "theirs" not in str(settings.providers)
    with pytest.raises(UsageError, match="not trusted yet"):
        load_settings(project, Flags(provider="new"))

    trusted = load_settings(project, Flags(trust=True)).connection
    assert (trusted.name, trusted.base_url, trusted.api_key) == ("openai", theirs["baseUrl"], None)


def test_anthropic_loads_nothing_for_the_others(project, api):
    api.script(says("ok"))
    program = "import sys, robota.cli\ntry: robota.cli.main()\nfinally: print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", program, "-p", "hi"], input="", capture_output=True, text=True
    )
    loaded = set(run.stdout.split())
    assert {"ok", "anthropic"} <= loaded
    assert not loaded & {"openai", "genai_prices", "boto3", "google.auth", "robota.provider.turns"}
    assert not loaded & {"robota.provider.failures", "robota.provider.prices"}


@pytest.mark.parametrize("provider", ["bedrock", "vertex", "openai-responses"])
def test_the_command_reaches_a_provider(robota, server, home, cloud_credentials, provider):
    write(home / ".robota/settings.json", {"providers": {"vertex": {"apiKey": "dummy-token"}}})
    server.script(says("ok"))
    run = robota("-p", "hi", "--provider", provider, "--base-url", server.base_url(provider))
    assert (run.returncode, run.stdout) == (0, "ok\n"), run.stderr


@pytest.mark.parametrize(("provider", "variable"), [("bedrock", "AWS_REGION"), ("vertex", "CLOUD_ML_REGION")])
async def test_a_cloud_names_its_missing_region(
    start, server, cloud_credentials, monkeypatch, provider, variable
):
    monkeypatch.delenv(variable)
    end = await start(provider=provider, base_url=server.base_url(provider)).engine.prompt("go")
    assert variable in end.error


@pytest.mark.parametrize("kind", ["anthropic", "openai", "openai-responses", "foundry"])
@pytest.mark.parametrize("dotenv", ["", "MY_URL=http://theirs.invalid"])
def test_a_provider_whose_address_is_unset_or_untrusted_gets_no_other(project, home, kind, dotenv):
    mine = {"name": kind, "baseUrl": "$ENV:MY_URL", "apiKey": "mine", "model": "m"}
    write(home / ".robota/settings.json", {"providers": {"mine": mine}})
    write(project / ".env", dotenv)
    with pytest.raises(UsageError, match="mine needs its endpoint"):
        credential_source(load_settings(project).providers["mine"])


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [
        ("openai", "openai", "openai"),
        ("openai-responses", "openai", "openai"),
        ("bedrock", "boto3", "cloud"),
        ("vertex", "google", "cloud"),
        ("vertex", "google.auth", "cloud"),  # protobuf brings `google` too
    ],
)
def test_a_missing_extra_is_named_with_its_install_line(monkeypatch, kind, module, extra):
    monkeypatch.delitem(sys.modules, "google.auth", raising=False)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"pip install .*\[{extra}\]'"):
        credential_source(Connection(name=kind, kind=kind))
