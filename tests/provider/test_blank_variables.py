"""An empty variable counts as unset, and stays in the environment.

Clients for hosted addresses are only built: they are never asked for anything.
"""

import json
import os

import pytest

import robota
from robota.provider.anthropic.client import AnthropicProvider
from robota.provider.anthropic.clouds import BedrockProvider, FoundryProvider, VertexProvider, _BedrockRuntime
from robota.provider.base import ProviderError
from robota.settings.resolved import Connection
from tests.fake_api import calls, says
from tests.support import write

pytestmark = pytest.mark.usefixtures("cloud_credentials")

VARIABLES = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    "ANTHROPIC_CONFIG_DIR",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_SERVICE_ACCOUNT_ID",
    "ANTHROPIC_VERTEX_BASE_URL",
    "ANTHROPIC_WORKSPACE_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
]


@pytest.fixture
def blank(monkeypatch):
    def set_all():
        for name in VARIABLES:
            monkeypatch.setenv(name, "")

    return set_all


async def client_of(provider_class, **settings):
    provider = provider_class(Connection(**settings))
    try:
        return await provider.ready()
    finally:
        await provider.close()


@pytest.mark.parametrize(
    ("provider_class", "variables"),
    [
        (AnthropicProvider, {}),
        (FoundryProvider, {"ANTHROPIC_FOUNDRY_RESOURCE": "mine"}),
        *((VertexProvider, {"CLOUD_ML_REGION": region}) for region in ("global", "eu", "us", "us-east5")),
        *(
            (kind, {"AWS_REGION": it})
            for kind in (BedrockProvider, _BedrockRuntime)
            for it in ("us-west-2", "")
        ),
    ],
)
async def test_a_client_is_the_same_as_without_the_variables(
    home, monkeypatch, blank, provider_class, variables
):
    write(home / ".aws/config", "[default]\nregion = eu-west-1\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    async def facts():
        client = await client_of(provider_class)
        return client.base_url, client.auth_headers, getattr(client, "aws_region", None)

    unset = await facts()
    blank()
    before = dict(os.environ)

    assert await facts() == unset
    assert os.environ == before


async def test_a_profiles_address_is_still_used(home, blank):
    profile = {"base_url": "http://127.0.0.1:1", "authentication": {"type": "user_oauth"}}
    write(home / ".config/anthropic/configs/default.json", json.dumps(profile))
    blank()
    assert (await client_of(AnthropicProvider)).base_url.port == 1
    assert (await client_of(AnthropicProvider, api_key="key")).base_url.host == "api.anthropic.com"


async def test_federation_names_no_empty_service_account(monkeypatch, blank):
    for name in ("FEDERATION_RULE_ID", "ORGANIZATION_ID", "IDENTITY_TOKEN"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "dummy")
    blank()
    assert (await client_of(AnthropicProvider)).credentials._service_account_id is None


async def test_an_empty_foundry_resource_makes_no_address(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "")
    with pytest.raises(ProviderError, match="Set ANTHROPIC_FOUNDRY_RESOURCE"):
        await client_of(FoundryProvider)


@pytest.mark.parametrize("kind", ["anthropic", "bedrock", "vertex", "foundry", "openai"])
async def test_the_python_api_leaves_the_environment_alone(project, server, blank, kind):
    blank()
    before = dict(os.environ), os.getcwd()
    server.script(calls("Bash", command="cd / && export A=1"), says("ok"))

    run = robota.run("go", provider=kind, base_url=server.base_url(kind), model="m", mode="yolo")
    events = [event async for event in run]

    assert (events[-1].status, events[-1].answer) == ("done", "ok")
    assert (os.environ, os.getcwd()) == before
