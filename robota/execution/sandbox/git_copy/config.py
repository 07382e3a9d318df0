"""Git's configuration in the copy: the real one, with what confined commands have set on top of it."""

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from robota.system import git
from robota.system.atomic import write_atomically

Values = dict[str, list[str]]  # by key. No value means that the key is unset

# What git itself notes down about branches and submodules. None of it names a program.
_BOOKKEEPING = re.compile(r"branch\..+\.(merge|rebase|description)|submodule\..+\.(url|active)")
_OF_A_NEW_CLONE = re.compile(
    r"remote\.origin\.(url|fetch)|core\.(filemode|logallrefupdates|ignorecase|symlinks)"
)
_FORMAT = ("extensions.objectformat", "extensions.refstorage")


def parse(text: bytes) -> Values:
    """It follows no `include`, so the text may be hostile."""
    values = defaultdict(list)
    listed = git.run(["config", "--file", "-", "--no-includes", "--list", "-z"], "/", 20, stdin=text)
    for setting in os.fsdecode(listed).split("\0")[:-1]:
        key, has_value, value = setting.partition("\n")
        values[key].append(value if has_value else "true")
    return dict(values)


def differences(old: Values, new: Values) -> Values:
    return {key: new.get(key, []) for key in sorted({*old, *new}) if old.get(key) != new.get(key)}


def is_bookkeeping(key: str, values: list[str], real: Values, *, is_new_clone: bool) -> bool:
    if re.fullmatch(r"branch\..+\.remote", key):  # an address here would receive the next push
        return all(value == "." or f"remote.{value}.url" in real or is_new_clone for value in values)
    if any(value.startswith("-") or "::" in value for value in values):
        return False
    return bool(_BOOKKEEPING.fullmatch(key) or (is_new_clone and _OF_A_NEW_CLONE.fullmatch(key)))


def change(file: Path, changes: Mapping[str, list[str]]) -> None:
    present = parse(file.read_bytes()) if changes else {}
    for key, values in changes.items():
        if present.get(key, []) != values:
            steps = [["--unset-all", "--", key]] if key in present else []
            for step in (*steps, *(["--add", "--", key, value] for value in values)):
                git.run(["config", "--file", str(file), *step], "/", 20)


def changed(text: bytes, changes: Values) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "config")).write_bytes(text)
        change(file, changes)
        return file.read_bytes()


def bare_minimum(text: bytes) -> bytes:
    """A configuration that says how the repository is stored, and nothing else."""
    values = parse(text) if b"extensions" in text.lower() else {}
    known = ((key, values[key][-1]) for key in _FORMAT if key in values and values[key][-1].isalnum())
    extensions = "".join(f"\t{key.partition('.')[2]} = {value}\n" for key, value in known)
    start = f"[core]\n\trepositoryformatversion = {int(bool(extensions))}\n\tbare = false\n"
    return (start + (f"[extensions]\n{extensions}" if extensions else "")).encode()


def load_private(file: Path) -> Values:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def keep_private(file: Path, changes: Values, real: Values) -> None:
    merged = load_private(file) | changes
    kept = {key: values for key, values in merged.items() if values != real.get(key, [])}
    write_atomically(file, json.dumps(kept).encode(), sync=False)
