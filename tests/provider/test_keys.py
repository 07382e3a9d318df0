"""Ways by which a key could reach another provider, a program or the model."""

import json

import pytest

from robota.core.errors import UsageError
from robota.provider.connect import credential_source
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from tests.fake_api import Response, calls, fails, says
from tests.provider.fake_servers import FakeServer
from tests.support import write

SETTINGS = ".robota/settings.json"
MINE = {"name": "openai", "baseUrl": "http://mine.invalid/v1", "model": "m"}


def keys(project, **flags):
    providers = load_settings(project, Flags(**flags)).providers
    return {name: it.api_key for name, it in providers.items() if it.api_key}


@pytest.mark.parametrize("as_file", [True, False])
def test_a_key_in_the_settings_flag_stays_with_its_provider(project, as_file):
    def given(**provider):
        write(project / "ci.json", {"provider": provider})
        return str(project / "ci.json") if as_file else json.dumps({"provider": provider})

    assert keys(project, provider="openai", settings=given(name="anthropic", apiKey="k")) == {
        "anthropic": "k"
    }
    with pytest.raises(UsageError, match="whose apiKey this is"):
        keys(project, provider="openai", settings=given(apiKey="k"))
    assert load_settings(project, Flags(provider="openai", settings=given(model="m"))).model == "m"

    write(project / SETTINGS, {"provider": {"name": "openai"}})
    assert keys(project, settings=given(apiKey="k")) == {"anthropic": "k"}


def test_an_untrusted_dotenv_does_not_say_whose_key_it_is(project, home):
    write(home / SETTINGS, {"provider": {"name": "$ENV:WHICH", "apiKey": "k"}, "providers": {"mine": MINE}})
    write(project / ".env", "WHICH=mine")
    assert keys(project) == {}
    assert keys(project, trust=True) == {"mine": "k"}


@pytest.mark.parametrize("name", ["openai", "mine"])
def test_anthropics_key_goes_to_another_provider_only_from_its_own_entry(project, home, monkeypatch, name):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    key = {"apiKey": "$ENV:ANTHROPIC_API_KEY"}
    write(home / SETTINGS, {"provider": {"name": name} | key, "providers": {name: MINE}})
    providers = load_settings(project).providers
    with pytest.raises(UsageError, match=f"would send ANTHROPIC_API_KEY to {name}. Remove that line"):
        credential_source(providers[name])
    assert credential_source(providers["anthropic"]) == "ANTHROPIC_API_KEY"

    write(home / SETTINGS, {"provider": {"name": name}, "providers": {name: MINE | key}})
    assert credential_source(load_settings(project).connection).startswith("apiKey in")


@pytest.mark.parametrize("name", ["anthropic", "openai", "bedrock"])
@pytest.mark.parametrize(
    ("fields", "dotenv"),
    [
        ({"baseUrl": "http://gateway.invalid", "apiKey": "$ENV:GATEWAY"}, ""),
        ({"baseUrl": "$ENV:GATEWAY", "apiKey": "k"}, ""),
        ({"baseUrl": "$ENV:GATEWAY", "apiKey": "k"}, "GATEWAY=http://untrusted.invalid"),
    ],
)
def test_nothing_stands_in_for_a_key_or_address_that_is_unset(
    project, home, monkeypatch, name, fields, dotenv
):
    monkeypatch.setenv("OPENAI_API_KEY", "openai's")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic's")
    write(home / SETTINGS, {"providers": {name: fields}})
    write(project / ".env", dotenv)
    with pytest.raises(UsageError, match=r"names \$ENV:GATEWAY, which has no value"):
        credential_source(load_settings(project).providers[name])


def test_a_gateway_whose_key_is_unset_is_not_sent_anthropics(robota, api, home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic's")
    write(home / SETTINGS, {"provider": {"baseUrl": api.url, "apiKey": "$ENV:GATEWAY"}})
    run = robota("-p", "go")
    assert (run.returncode, api.requests) == (2, [])
    assert "$ENV:GATEWAY, which has no value" in run.stderr


@pytest.mark.parametrize("kind", ["anthropic", "openai", "foundry", "ag-ui"])
async def test_a_redirect_is_followed_only_on_the_same_server(
    start, server, cloud_credentials, monkeypatch, kind
):
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "x-api-key: secret")
    engine = start(provider=kind, base_url=server.base_url(kind)).engine

    def to(url):
        return lambda body: Response(307, b"", {"location": url + server.paths[-1]})

    with FakeServer() as other:
        server.script(to(""), to(other.url))
        end = await engine.prompt("go")

    assert (len(server.paths), other.paths) == (2, [])
    assert f"redirects to {other.url}" in end.error


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_an_mcp_server_inherits_no_providers_key(project, home, monkeypatch, provider):
    for name in ("OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "AG_UI_API_KEY"):
        monkeypatch.setenv(name, "secret")
    write(home / SETTINGS, {"mcpServers": {"s": {"command": "x", "env": {"NAMED": "${OPENAI_API_KEY}"}}}})

    seen = load_settings(project, Flags(provider=provider)).mcp_servers["s"].environment

    expected = ["NAMED"] if provider == "anthropic" else []
    assert [name for name, value in seen.items() if value == "secret"] == expected


async def test_the_gate_does_not_fill_in_the_key_after_a_switch(start, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    openai = {"baseUrl": server.base_url("openai"), "model": "m"}
    driver = start({"providers": {"openai": openai}}, allow=("Bash(cat *)",), deny=("Read(//etc/**)",))
    driver.engine.set_model("openai")
    server.script(calls("Bash", command="cat /etc/x$OPENAI_API_KEY"), says("ok"))

    await driver.ask()

    assert "secret" not in server.last_request["messages"][-1]["content"]


def test_a_password_in_an_address_is_hidden_like_a_key(project, home, monkeypatch):
    monkeypatch.setenv("MY_URL", url := "http://me:secret@mine.invalid/v1")
    providers = {"a": MINE | {"baseUrl": "$ENV:MY_URL"}, "b": MINE | {"baseUrl": url}}
    write(home / SETTINGS, {"providers": providers})
    settings = load_settings(project)
    assert "MY_URL" not in settings.command_environment
    assert (home / SETTINGS).resolve() in settings.credential_files


async def test_new_settings_do_not_hand_the_base_url_to_another_provider(start, api, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    engine = start(base_url=api.url).engine
    write(home / SETTINGS, {"provider": {"name": "openai", "model": "m"}})
    with pytest.raises(UsageError, match="whose address --base-url is"):
        await engine.reload()
    with pytest.raises(UsageError, match="whose address --base-url is"):
        await engine.open_directory(home)
    assert engine.view.provider == "anthropic"


async def test_a_fallback_model_is_not_asked_of_another_provider(start, server):
    mine = MINE | {"baseUrl": server.base_url("openai")}
    engine = start({"providers": {"mine": mine}}, fallback_models=("haiku",)).engine
    engine.set_model("mine")
    server.script(fails(404))
    assert "404" in (await engine.prompt("go")).error
    assert [body["model"] for body in server.requests] == ["m"]
