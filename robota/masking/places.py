"""Which files hold secrets, going by their paths."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from robota.masking import contents
from robota.masking.values import Secret

Reader = Callable[[str, str], Iterator[Secret]]  # takes a file's path and text

_DOTENV = re.compile(r"\.env(rc)?([._-].*)?|.+\.env|\.(flaskenv|dev\.vars)")
_SAMPLE = re.compile(r"(^|[._-])(examples?|samples?|templates?|tmpl|tpl|dist|schema)($|[._-])")
_CODE = re.compile(r".*\.([cm]?[jt]sx?|py|rb|go|rs|php|java|kt|swift|cs|[ch](pp)?|vue|svelte|s?css|html)")
_CREDENTIALS = re.compile(
    r"\.(netrc|pgpass|npmrc|pypirc|git-credentials|htpasswd|my\.cnf|s3cfg|vault-token|dockercfg|secrets)"
    r"|(credentials|secrets?|client_secret.*|service[_-]?account.*)\.(json|ya?ml|toml|ini|properties)"
    r"|credentials|master\.key|kubeconfig|.*\.tfvars"
)
_KEYS = re.compile(r".*\.(pem|key|p8)|id_(rsa|dsa|ecdsa|ed25519)[^.]*")
_SETTINGS = re.compile(r".*/(\.(robota|claude)/settings(\.local)?|\.mcp)\.json")
_CREDENTIALS_AT_HOME = (
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".config/gcloud/application_default_credentials.json",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".vault-token",
)
_SETTINGS_AT_HOME = (".gradle/gradle.properties", ".kube/config", ".m2/settings.xml", ".robota/settings.json")

# A quick test that lets through every name for which `reader_for` or `is_sample` has something to say.
MAY_MATTER = re.compile(
    "|".join(f"(?:{each.pattern})" for each in (_DOTENV, _CREDENTIALS, _KEYS)) + r"|(settings.*|\.mcp)\.json"
)
# What is fetched or built holds no secrets of the user's, and much that looks like them.
GENERATED_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".jj", "node_modules", "site-packages", "__pycache__", ".tox", ".venv", ".gradle"}
)
_BULK = re.compile(
    r"(^|/)(dist|build|out|target|coverage|vendor|venv|\.next)/|([.-]lock(\.\w+)?|\.sum|\.min\.\w+|\.map)$"
)


def is_sample(path: str) -> bool:
    """Such as `.env.example`, whose values are placeholders."""
    name = os.path.basename(path)
    return bool(_DOTENV.fullmatch(name) and _SAMPLE.search(name))


def is_bulk(name: str) -> bool:
    """People deny reading such files to spare the model their size. `name` starts at the project."""
    return bool(_BULK.search(name))


def reader_for(path: str) -> Reader | None:
    name = os.path.basename(path)
    if is_sample(path) or name.endswith(".md"):
        return None
    if _DOTENV.fullmatch(name) or _CREDENTIALS.fullmatch(name):
        return contents.in_credentials
    if _KEYS.fullmatch(name):
        return contents.in_key_file
    return contents.in_settings if _SETTINGS.fullmatch(path) else None


def private_reader_for(path: str) -> Reader:
    return contents.in_private_code if _CODE.fullmatch(path) else contents.in_private_file


def at_home() -> dict[str, Reader]:
    home = Path.home()
    files: dict[str, Reader] = {f"{home}/{name}": contents.in_credentials for name in _CREDENTIALS_AT_HOME}
    return files | {f"{home}/{name}": contents.in_settings for name in _SETTINGS_AT_HOME}
