"""A whole task in `auto`, through the installed command, with no prompt and no failed call."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.fake_api import calls, says
from tests.support import git, needs, write

SERVER = "require('http').createServer((_, out) => out.end(require('greeting'))).listen(8123, 'localhost')"


def serve_wheel(index):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("answer.py", "VALUE = 42\n")
        archive.writestr("answer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1\n")
        archive.writestr("answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("answer-1.dist-info/RECORD", "")
    name = "/answer-1-py3-none-any.whl"
    index.pages |= {"/simple/answer/": f'<a href="{name}">{name[1:]}</a>'.encode(), name: wheel.getvalue()}


def serve_tarball(registry):
    manifest = {"name": "greeting", "version": "1.0.0"}
    with tarfile.open(fileobj=(tarball := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "module.exports = 'hi'"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": f"{registry.url}/greeting.tgz"}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    registry.pages |= {"/greeting": json.dumps(listing).encode(), "/greeting.tgz": tarball.getvalue()}


@pytest.fixture(autouse=True)
def no_other_index(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "NPM_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


@needs("npm", "curl")
def test_branch_install_serve_fetch_rename_test_and_commit(bubblewrap, robota, api, repository, home, site):
    index, registry = site("127.0.0.1"), site("127.0.0.2")  # one by a port that leads out, one by the proxy
    serve_wheel(index)
    serve_tarball(registry)
    write(home / ".npmrc", f"registry={registry.url}\n//{registry.address}/:_authToken=hush\n")
    write(home / ".robota/settings.json", {"permissions": {"allow": [index.rule, registry.rule]}})
    write(repository / "package.json", {"name": "app", "scripts": {"start": "node server.js"}})
    write(repository / ".gitignore", "node_modules\n.venv\n__pycache__\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    test = "import answer, main\nassert answer.VALUE == 42\nprint('passed')\n"
    steps = [
        calls("Bash", command="git checkout -b feature"),
        calls(
            "Bash", command=f"python -m pip --python .venv/bin/python install -i {index.url}/simple answer"
        ),
        calls("Bash", command="npm install greeting 2>&1 | tail -5"),
        calls("Write", filePath="server.js", content=SERVER),
        calls("Bash", command="npm start", background=True),
        calls("Bash", command="until curl -s http://localhost:8123 -o /tmp/page; do sleep 0.1; done"),
        calls("Read", filePath="/tmp/page"),
        calls("Bash", command="git mv app.py main.py"),
        calls("Write", filePath="check.py", content=test),
        calls("Bash", command=".venv/bin/python check.py"),
        calls(
            "Bash", command="git add -A && git commit -m \"$(cat <<'EOF'\nGreet\nEOF\n)\" && git status -s"
        ),
    ]
    api.script(*steps, says("Done."))

    done = robota("-p", "go", "--mode", "auto", "--output-format", "json")

    assert done.returncode == 0 and json.loads(done.stdout)["permission_denials"] == []
    blocks = [block for message in api.last_request["messages"] for block in message["content"]]
    results = [block for block in blocks if block["type"] == "tool_result"]
    assert len(results) == len(steps) and [each for each in results if each.get("is_error")] == []
    assert "hi" in str(results[6]) and "passed" in str(results[9]) and "sandbox" not in str(results[:4])
    assert git(repository, "log", "-1", "--format=%s %D") == "Greet HEAD -> feature\n"
    assert git(repository, "status", "-s") == "" and "main.py" in git(repository, "ls-files")
    assert not any("hush" in str(headers) for _, headers, _ in registry.seen)
    assert not (home / ".npm").exists() and not (home / ".cache").exists()
    assert list(home.glob(".local/share/robota/homes/*/1/files/**/.npm/_cacache"))
