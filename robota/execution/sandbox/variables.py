"""The environment variables by which programs find their way in the sandbox, and those that stay outside."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from robota.system.secret_names import looks_secret, without_logins

WITHHELD = "ROBOTA_WITHHELD"  # lists the variables that were left out

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
# These win over a proxy in a project's own files, or serve a tool that knows none of the usual ones.
_TOOLS_PROXIES = (
    *(
        "npm_config_proxy",
        "npm_config_https_proxy",
        "YARN_HTTP_PROXY",
        "YARN_HTTPS_PROXY",
        "CARGO_HTTP_PROXY",
    ),
)
_LOCAL = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
# Without one of these, a tool would turn to the public registry, and might find a stranger's package there.
_NAMES_A_SOURCE = re.compile(r"INDEX|REGISTRY|MIRROR|PROXY|FIND_LINKS|^GIT_CONFIG_", re.IGNORECASE)
_looks_secret = lru_cache(1024)(looks_secret)  # the same variables come with every command


def for_the_home(environment: Mapping[str, str]) -> dict[str, str]:
    """No hard link leads from the home to the project, and nobody is there to act on news of an update."""
    wanted = {
        "UV_LINK_MODE": "copy",
        "npm_config_update_notifier": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    return {name: value for name, value in wanted.items() if name not in environment}


def proxy(port: int, environment: Mapping[str, str]) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    names = {**dict.fromkeys(_PROXIES, url), "no_proxy": ",".join(_LOCAL)}
    patience = ("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT", "POETRY_REQUESTS_TIMEOUT")
    java = environment.get("JAVA_TOOL_OPTIONS", "")
    return {
        **names,
        **{name.upper(): value for name, value in names.items()},
        **{name: environment.get(name, "300") for name in patience},  # for while the user is asked
        **dict.fromkeys(_TOOLS_PROXIES, url),
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": f"{java} {_java_options(port)}".strip(),
    }


def _java_options(port: int) -> str:
    properties = (
        *(
            f"{scheme}.proxy{part}"
            for scheme in ("http", "https")
            for part in ("Host=127.0.0.1", f"Port={port}")
        ),
        f"http.nonProxyHosts={'|'.join(_LOCAL).replace('::1', '[::1]')}",
        "aether.connector.http.useSystemProperties=true",  # Maven 3.9
    )
    return " ".join(f"-D{each}" for each in properties)


def secrets(environment: Mapping[str, str], passed: Sequence[str]) -> list[str]:
    """The names of those that a command does not get as they are."""
    found = (name for name, value in environment.items() if _looks_secret(name, value))
    return sorted(name for name in found if not any(fnmatchcase(name, each) for each in passed))


def public_parts(environment: Mapping[str, str], withheld: Sequence[str]) -> dict[str, str]:
    """A registry's address is still passed, without its login."""
    sources = {name: without_logins(environment[name]) for name in withheld if _NAMES_A_SOURCE.search(name)}
    public = {name: value for name, value in sources.items() if not looks_secret(name, value)}
    counted = [name for name in withheld if name.startswith("GIT_CONFIG_")]  # git fails if one is missing
    return dict.fromkeys(counted, "") | public
