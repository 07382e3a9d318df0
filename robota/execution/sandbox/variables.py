"""The environment variables by which programs find their way in the sandbox."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from robota.system.paths import real

CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "GIT_SSL_CAINFO", "npm_config_cafile"),
)
_CACHES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
}
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_TOKEN = re.compile(
    r"(AWS|AZURE|ARM|GOOGLE|GCP|CLOUDSDK|CLOUDFLARE|DIGITALOCEAN|HEROKU|VERCEL|NETLIFY|FLY|VAULT|TF|GH|GITHUB"
    r"|GITLAB|GLAB|CI_JOB|BITBUCKET|NPM|NODE_AUTH|YARN|TWINE|PYPI|POETRY|UV|CARGO|GEM|DOCKER|HF|OPENAI)_"
    r".*(TOKEN|SECRET|PASSWORD|_PAT$|KEY|_AUTH$).*",
    re.IGNORECASE,
)


def caches(directory: Path) -> dict[str, str]:
    """The user's own caches stay read-only: what a command put there would run later, outside."""
    return {name: str(directory / folder) for name, folder in _CACHES.items()} | {
        "UV_LINK_MODE": "copy",  # no hard link leads from one mount to another
        "npm_config_update_notifier": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def proxy(port: int, environment: Mapping[str, str]) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    names = {**dict.fromkeys(_PROXIES, url), "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}
    patience = ("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT")  # a connection waits while the user is asked
    return {
        **names,
        **{name.upper(): value for name, value in names.items()},
        **{name: environment.get(name, "300") for name in patience},
        "npm_config_proxy": url,  # over a proxy in .npmrc, which is out of reach
        "npm_config_https_proxy": url,
        "NODE_USE_ENV_PROXY": "1",
    }


def for_writing_git(environment: Mapping[str, str], writable: Sequence[Path]) -> dict[str, str]:
    """A `git` or `tail` of the project's must not get to write git's data, and nothing outlives the line."""
    entries = os.get_exec_path(environment)
    entries.sort(key=lambda entry: not os.path.isabs(entry) or any(map(real(entry).is_relative_to, writable)))
    settings = f"{environment.get('GIT_CONFIG_PARAMETERS', '')} 'gc.auto=0' 'maintenance.auto=false'"
    return {"PATH": os.pathsep.join(entries), "GIT_CONFIG_PARAMETERS": settings.strip()}


def tokens(environment: Mapping[str, str]) -> Iterator[str]:
    """The names of those that hold a credential for a cloud, a forge or a registry."""
    return filter(_TOKEN.fullmatch, environment)


def npmrc_without_secrets(path: Path) -> bytes:
    """The lines that say where packages come from, without which npm would ask the wrong registry."""
    with suppress(OSError):
        lines = re.findall(rb"(?m)^\s*(?:(?:@[\w.-]+:)?registry|cafile|strict-ssl)\s*=.*", path.read_bytes())
        return b"\n".join(re.sub(rb"//[^/]*@", b"//", line) for line in lines)
    return b""
