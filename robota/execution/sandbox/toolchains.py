"""What of the user's files a command needs in order to build: toolchains, their caches and configuration.

A tool that is not listed here still works. It starts with an empty cache, or is found through the PATH.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from robota.execution.sandbox.resolving import Resolved, existing
from robota.system.paths import real

# Folders in the home that a variable can move elsewhere.
_MOVABLE = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".cargo": "CARGO_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".bun": "BUN_INSTALL",
    "go": "GOPATH",
}


def _within(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names.split()]


# None of these holds a login. Where a tool keeps one beside its programs, only the parts are named.
_INSTALLED = (
    *(".pyenv", ".rye", ".pixi", ".virtualenvs", ".conda/envs", ".poetry", ".local/pipx", ".local/lib"),
    *("miniconda3", "anaconda3", "miniforge3", "micromamba", ".cache/pypoetry/virtualenvs"),
    *(".nvm", ".fnm", ".volta", ".nodenv", ".bun/bin", ".bun/install", ".deno/bin", ".yarn/releases"),
    *(".rustup", ".cargo/bin", ".cargo/env", "go/bin", "sdk", ".goenv", ".sdkman", ".jdks", ".jenv"),
    *(".m2/wrapper", ".gradle/wrapper", ".gradle/jdks", ".rbenv", ".rvm", ".gem/ruby", ".dotnet/tools"),
    *(".asdf", ".ghcup", ".opam", ".elan", ".juliaup", ".local/bin"),
    *_within(".local/share", "uv/python uv/tools pipx pypoetry virtualenvs hatch fnm pnpm mise gem"),
    *_within(".cache", "node/corepack pre-commit ms-playwright puppeteer Cypress"),
)
_CACHES = (
    *(".npm/_cacache", ".npm/_npx", ".yarn/berry", ".pnpm-store", ".cargo/registry", ".cargo/git", "go/pkg"),
    *(
        ".m2/repository",
        ".gradle/caches",
        ".ivy2/cache",
        ".nuget/packages",
        ".conda/pkgs",
        ".pub-cache/hosted",
    ),
    *(".hex/packages", ".cabal/packages", ".ccache"),
    *_within(".cache", "pip uv pypoetry pdm pnpm yarn node-gyp deno go-build coursier composer zig"),
    *_within(".cache", "ccache sccache huggingface/hub torch"),
)
_CONFIGURATION = (
    *(
        ".gitconfig",
        ".npmrc",
        ".yarnrc",
        ".yarnrc.yml",
        ".bunfig.toml",
        ".pip/pip.conf",
        ".condarc",
        ".gemrc",
    ),
    *(".cargo/config", ".cargo/config.toml", ".m2/settings.xml", ".m2/toolchains.xml", ".bundle/config"),
    *(".gradle/gradle.properties", ".tool-versions", ".python-version", ".nvmrc"),
    *_within(".config", "git/config pip/pip.conf uv/uv.toml pypoetry/config.toml pdm/config.toml pnpm/rc"),
    *_within(".config", "pnpm/config.yaml go/env mise/config.toml"),
)
_PLAIN_FILES = (".config/git/ignore", ".config/git/attributes")

_INSTALLED_BY_VARIABLE = (
    *("PYENV_ROOT", "CONDA_PREFIX", "WORKON_HOME", "PIPX_HOME", "POETRY_HOME", "POETRY_VIRTUALENVS_PATH"),
    *(
        "UV_TOOL_DIR",
        "UV_PYTHON_INSTALL_DIR",
        "NVM_DIR",
        "FNM_DIR",
        "VOLTA_HOME",
        "PNPM_HOME",
        "COREPACK_HOME",
    ),
    *("YARN_GLOBAL_FOLDER", "RUSTUP_HOME", "SDKMAN_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "GEM_HOME"),
    "PRE_COMMIT_HOME",
)
_CONFIGURATION_BY_VARIABLE = (
    "GIT_CONFIG_GLOBAL",
    "PIP_CONFIG_FILE",
    "UV_CONFIG_FILE",
    "NPM_CONFIG_USERCONFIG",
)
_READ_BY_VARIABLE = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "GIT_SSL_CAINFO", "npm_config_cafile", "CARGO_HTTP_CAINFO"),
    *("VIRTUAL_ENV", "JAVA_HOME", "MAVEN_HOME", "GOROOT", "ANDROID_HOME", "DOTNET_ROOT"),
    *("PYTHONPATH", "NODE_PATH", "CLASSPATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
)
_SIGNS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "lib", "libexec", "pkg/tool")
_SYSTEM_PROGRAMS = frozenset(map(Path, ("/bin", "/sbin", "/usr/bin", "/usr/sbin")))


@dataclass(frozen=True, slots=True)
class Toolchains:
    """The paths are spelt as programs would, through links. They need not exist."""

    home: Path
    real_home: Path
    folders: Sequence[Path]  # in which tools keep their state
    installed: Sequence[Path]  # nothing runs without these
    caches: Sequence[Path]  # a tool can do without
    configuration: Sequence[Path]  # files that may hold passwords
    plain: Sequence[Path]  # only ever read
    search_path: Sequence[Path]
    defaults: Mapping[Path, str]  # what to put at the start of a file of `configuration`

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> "Toolchains":
        home = Path(environment.get("HOME") or Path.home())

        def named(variables: Iterable[str]) -> list[Path]:
            values = (part for name in variables for part in environment.get(name, "").split(os.pathsep))
            return [Path(value) for value in values if os.path.isabs(value)]

        def placed(names: Iterable[str]) -> list[Path]:
            return [_place(name, home, moved) for name in names]

        moved = {folder: paths[0] for folder, name in _MOVABLE.items() if (paths := named([name]))}
        caches = (name for name in environment if "CACHE" in name.upper() and name != "XDG_CACHE_HOME")
        pnpm_settings = _place(".config/pnpm/rc", home, moved)
        pnpm_home = [*named(["PNPM_HOME"]), _place(".local/share/pnpm", home, moved)][0]
        return cls(
            home,
            real(home),
            placed([*_MOVABLE, ".local", ".npm", ".yarn", ".m2"]),
            [*placed(_INSTALLED), *named(_INSTALLED_BY_VARIABLE)],
            [*placed(_CACHES), *named(caches)],
            [*placed(_CONFIGURATION), *named(_CONFIGURATION_BY_VARIABLE)],
            [*placed(_PLAIN_FILES), *named(_READ_BY_VARIABLE)],
            named(["PATH"]),
            # pnpm would start a store in the project, as that is another mount, and later reject it outside.
            {pnpm_settings: f"store-dir={pnpm_home / 'store'}\n"},
        )

    def programs(self, project: Path) -> Iterator[Path]:
        """The folders of the PATH, the programs that links in them lead to, and their installations."""
        shared = {self.real_home, *(each.real for each in existing(self.folders).values())}
        entries = [*self.search_path, project / ".venv/bin", project / "venv/bin"]
        for entry, found in existing(each for each in entries if each not in _SYSTEM_PROGRAMS).items():
            yield from (path for path in _needed_for(entry, found, project) if path not in shared)


def _place(name: str, home: Path, moved: Mapping[str, Path]) -> Path:
    for folder, place in moved.items():
        if f"{name}/".startswith(f"{folder}/"):
            return place / name[len(folder) + 1 :]
    return home / name


def _for_python(entry: Path) -> list[Path]:
    """A virtual environment's Python is a link into the installation that it was made from."""
    python = real(entry / "python")
    is_python = python.name.startswith(("python", "pypy")) and python.parent.name == "bin"
    return [python.parent.parent] if is_python and any(python.parent.parent.glob("lib/py*/os.py")) else []


@lru_cache(256)
def _needed_for(entry: Path, found: Resolved, project: Path) -> list[Path]:
    if found.real.is_relative_to(project) or entry.is_relative_to(project):
        return _for_python(entry)  # no other link is followed: a command could point one at anything
    needed = [entry, *_installation(found.real)]
    with suppress(OSError), os.scandir(entry) as programs:
        for program in programs:
            if program.is_symlink() and "/" in os.readlink(program) and program.is_file():
                target = real(program.path)
                needed += [*_installation(target.parent), entry / os.readlink(program)]
    return list(dict.fromkeys(needed))


def _installation(folder: Path) -> list[Path]:
    """Programs in a `bin` often need what lies beside it."""
    signs = (folder.parent / sign for sign in _SIGNS_OF_AN_INSTALLATION)
    return [folder.parent] if folder.name in ("bin", "sbin") and any(map(os.path.exists, signs)) else []
