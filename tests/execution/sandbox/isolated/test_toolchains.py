"""Each toolchain finds its registry in the user's configuration, fetches through the proxy, and builds."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from robota.system import addresses
from tests.execution.sandbox.isolated import registries
from tests.fake_api import call
from tests.support import needs, write

HOST = "registry.invalid"  # Go and Java would go straight to an address of the loopback
SETTINGS = re.compile(r"(PIP|UV|POETRY|NPM|YARN|PNPM|COREPACK|CARGO|MAVEN)_|GO[A-Z]", re.IGNORECASE)
PRINT_IN_PYTHON = "python -c 'import greeting; print(greeting.TEXT)'"
PRINT_IN_NODE = """node -p 'require("greeting")'"""
PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["greeting"]\n'


def is_yarn_4():
    yarn = shutil.which("yarn")  # corepack's stand-in would try to download one
    return bool(yarn) and "cli-dist" in os.path.realpath(yarn)


@pytest.fixture
def build(auto, site, home, project, monkeypatch):
    """Serves the pages, writes the files with the registry's address in place of URL, and runs it."""

    async def look_up(name, port):
        return ["127.0.0.2"]

    monkeypatch.setattr(addresses, "look_up", look_up)
    for name in filter(SETTINGS.match, list(os.environ)):
        monkeypatch.delenv(name)
    if cargo := shutil.which("cargo"):
        monkeypatch.setenv(
            "RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path(cargo).parents[2] / ".rustup"))
        )
    monkeypatch.setenv("MAVEN_OPTS", f"-Duser.home={home} -XX:TieredStopAtLevel=1")  # Java ignores HOME
    server = site()
    address = f"{HOST}:{server.server_port}"

    async def run(pages, files, command):
        server.pages |= pages(f"http://{address}")
        for name, text in files.items():
            text = text.replace("URL", f"http://{address}").replace("ADDRESS", address)
            write(project / os.path.expanduser(name), text)
        session = auto({"permissions": {"allow": [f"WebFetch(domain:{HOST})", server.rule]}})
        before = outside(home)

        [result] = await session.run(call("Bash", command=command, timeout=300_000))

        assert not result.is_error and result.text.splitlines()[-1] == "hello", result.text
        assert server.seen and not any("authorization" in headers for _, headers, _ in server.seen)
        assert outside(home) == before

    return run


def outside(home):
    return sorted(path for path in home.rglob("*") if ".local" not in path.parts)


async def test_pip(build):
    files = {
        "~/.config/pip/pip.conf": f"[global]\ntrusted-host = {HOST}\n"
        "index-url = http://me:hush@ADDRESS/simple\n"
    }
    install = "python -m pip install -q --target packages greeting"
    await build(registries.python, files, f"{install} && cd packages && {PRINT_IN_PYTHON}")


@needs("uv")
async def test_uv(build):
    files = {"~/.config/uv/uv.toml": 'index-url = "URL/simple"\n', "pyproject.toml": PYPROJECT}
    await build(registries.python, files, f"uv run -q {PRINT_IN_PYTHON}")


@needs("poetry")
async def test_poetry(build):
    source = '[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "own"\nurl = "URL/simple"\n'
    command = f"poetry install && poetry run {PRINT_IN_PYTHON}"
    await build(registries.python, {"pyproject.toml": PYPROJECT + source}, command)


@pytest.mark.parametrize("tool", [pytest.param(name, marks=needs(name)) for name in ("npm", "pnpm")])
async def test_npm_and_pnpm(build, project, tool):
    npmrc = "registry=URL\n//ADDRESS/:_authToken=hush\nproxy=http://proxy.invalid\naudit=false\n"
    await build(
        registries.node, {"~/.npmrc": npmrc, "package.json": "{}"}, f"{tool} add greeting && {PRINT_IN_NODE}"
    )

    assert not list(project.rglob(".pnpm-store"))


@needs("npm")
async def test_a_cache_that_was_warmed_outside_serves_with_no_network(
    build, auto, site, home, project, tmp_path
):
    server = site()
    server.pages |= registries.node(server.url)
    write(home / ".npmrc", f"registry={server.url}\naudit=false\nupdate-notifier=false\n")
    for folder in (tmp_path / "other", project):
        write(folder / "package.json", "{}")
    subprocess.run(["npm", "add", "greeting"], cwd=tmp_path / "other", check=True, capture_output=True)
    server.seen.clear()

    [result] = await auto({"sandbox": {"network": False}}).run(
        f"npm add --offline greeting && {PRINT_IN_NODE}"
    )

    assert result.text.endswith("hello") and server.seen == []


@pytest.mark.skipif(not is_yarn_4(), reason="not installed: Yarn 4")
async def test_yarn(build):
    settings = (
        f'npmRegistryServer: "URL"\nunsafeHttpWhitelist:\n  - {HOST}\nenableTelemetry: false\n'
        'npmRegistries:\n  "//ADDRESS":\n    npmAlwaysAuth: true\n    npmAuthToken: hush\n'
    )
    files = {"~/.yarnrc.yml": settings, "package.json": "{}"}
    await build(registries.node, files, f"yarn add greeting && yarn {PRINT_IN_NODE}")


@needs("cargo", "cc")
async def test_cargo(build):
    files = {
        "~/.cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n'
        '[source.own]\nregistry = "sparse+URL/"\n',
        "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
        '[dependencies]\ngreeting = "1"\n',
        "src/main.rs": 'fn main() { println!("{}", greeting::TEXT) }',
    }
    await build(registries.rust, files, "cargo run -q")


@needs("go")
async def test_go(build):
    files = {
        "~/.config/go/env": "GOPROXY=URL\nGOSUMDB=off\nGOFLAGS=-buildvcs=false\n",
        "go.mod": "module app\ngo 1.18\nrequire example.invalid/greeting v1.0.0\n",
        "app.go": 'package app\nimport "example.invalid/greeting"\nconst Text = greeting.Text\n',
    }
    # A program would need Go's runtime, which takes long to compile with an empty cache.
    fetch = "mkdir -p $(go env GOPATH)/pkg/sumdb && go mod tidy"
    await build(registries.go, files, f"{fetch} && go build && grep -rho hello $(go env GOMODCACHE)/example*")


@needs("mvn", "javac")
async def test_maven(build):
    mirror = "<mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>URL</url></mirror></mirrors>"
    login = "<servers><server><id>own</id><username>me</username><password>hush</password></server></servers>"
    extension = (
        f"<extensions><extension>{registries.coordinates('test', 'greeting', 1)}</extension></extensions>"
    )
    own = f"<modelVersion>4.0.0</modelVersion>{registries.coordinates('test', 'app', 1)}"
    files = {
        "~/.m2/settings.xml": f"<settings>{login}{mirror}</settings>",
        "pom.xml": f"<project>{own}<build>{extension}</build></project>",
        "Main.java": "class Main { public static void main(String[] a) throws Exception { "
        'ClassLoader.getSystemResourceAsStream("greeting.txt").transferTo(System.out); } }',
    }
    jar = "$(cd; pwd)/.m2/repository/test/greeting/1/greeting-1.jar"
    await build(registries.maven, files, f"mvn -B validate && javac Main.java && java -cp .:{jar} Main")
