"""Moving new objects into the real repository. Each is checked against its name, and none is replaced."""

import hashlib
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from robota.execution.sandbox.git_copy.folder import Content, Folder
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.system import git
from robota.system.paths import data_dir
from robota.system.paths import real as real_path

_LOOSE = re.compile(r"objects/[0-9a-f]{2}/([0-9a-f]{38}|[0-9a-f]{62})")
_PACK = re.compile(r"objects/pack/(pack|loose)-[0-9a-f]+\.pack")
_HEADER = re.compile(rb"(?:blob|tree|commit|tag) (0|[1-9]\d*)\0")
_CHUNK = 1 << 20

Check = Callable[[IO[bytes], str], bool]


def carry_objects(copy: Folder, real: GitDirectory) -> list[str]:
    """The copy then borrows them like all the others. Returns the names of those that were damaged."""
    damaged = []
    for name in copy.stamps("objects/"):
        with suppress(FileNotFoundError):  # a job has just packed it
            if _LOOSE.fullmatch(name):
                damaged += [] if _add(copy, name, real.common, "objects", _is_object) else [name]
                copy.remove(name)
            elif _PACK.fullmatch(name) and copy.stamp(f"{name[:-5]}.idx"):
                damaged += [] if _add_pack(copy, name, real) else [name]
                for suffix in ("idx", "pack", "rev", "bitmap", "mtimes", "promisor"):
                    copy.remove(f"{name[:-5]}.{suffix}")
                copy.remove("objects/pack/multi-pack-index")
    return damaged


def stop_borrowing(directory: Folder, may_lend: Callable[[Path], bool]) -> None:
    """A clone of a copy borrows objects as that does. Give it its own, as it would have outside."""
    lenders = os.fsdecode(directory.data("objects/info/alternates")).splitlines()
    ours = [
        it for it in lenders if it.startswith(f"{real_path(data_dir())}/git/") and may_lend(real_path(it))
    ]
    for lender in (Folder(real_path(each).parent) for each in ours):
        for name in lender.stamps("objects/"):
            if not name.startswith("objects/info/") and (content := lender.read(name)):
                directory.write(name, content)
        lenders += os.fsdecode(lender.data("objects/info/alternates")).splitlines()
    if ours and (others := "".join(f"{each}\n" for each in lenders if each not in ours)):
        directory.write("objects/info/alternates", Content(os.fsencode(others)))
    elif ours:
        directory.remove("objects/info/alternates")


def carry_large_file(copy: Folder, name: str, real: Path) -> bool:
    """For the store of Git LFS, or of a filter like it. False if the file is damaged."""
    return _add(copy, name, real, "lfs", _is_large_file)


def _add(copy: Folder, name: str, real: Path, store: str, is_sound: Check) -> bool:
    if os.path.lexists(target := real / name):
        return True
    (real / store).mkdir(exist_ok=True)
    # What is checked is robota's own draft, which no command can change. Git clears such drafts away.
    with copy.open(name) as source, tempfile.NamedTemporaryFile(dir=real / store, prefix="tmp_obj_") as draft:
        shutil.copyfileobj(source, draft)
        draft.seek(0)
        if not is_sound(draft, name):
            return False
        os.fchmod(draft.fileno(), 0o444 if store == "objects" else 0o644)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(draft.name, target)
        except FileExistsError:
            pass
        except OSError:  # a file system without hard links
            shutil.copy(draft.name, f"{draft.name}_")
            os.replace(f"{draft.name}_", target)
    return True


def _is_object(file: IO[bytes], name: str) -> bool:
    id = name.removeprefix("objects/").replace("/", "")
    digest, stream = hashlib.new("sha1" if len(id) == 40 else "sha256"), zlib.decompressobj()
    start, size = b"", 0
    try:
        while not stream.eof:
            packed = stream.unconsumed_tail or file.read(_CHUNK)
            if not (data := stream.decompress(packed, _CHUNK)) and not packed:
                return False
            digest.update(data)
            start, size = (start + data[:32])[:32], size + len(data)
    except zlib.error:
        return False
    if not (header := _HEADER.match(start)) or stream.unused_data or file.read(1):
        return False
    return size == header.end() + int(header[1]) and digest.hexdigest() == id


def _is_large_file(file: IO[bytes], name: str) -> bool:
    if not re.fullmatch(r"[0-9a-f]{64}", id := os.path.basename(name)):
        return True
    digest = hashlib.sha256()
    while data := file.read(_CHUNK):
        digest.update(data)
    return digest.hexdigest() == id


def _add_pack(copy: Folder, name: str, real: GitDirectory) -> bool:
    if (real.common / name).exists():
        return True
    (folder := real.common / "objects/pack").mkdir(exist_ok=True)
    with copy.open(name) as source, tempfile.TemporaryDirectory(dir=folder.parent, prefix="tmp_") as drafts:
        with open(draft := Path(drafts, "new.pack"), "wb") as file:
            shutil.copyfileobj(source, file)
        try:
            id = real.run("index-pack", str(draft)).strip()
        except git.GitError:
            return False
        if copy.stamp(f"{name[:-5]}.promisor"):  # what it refers to may be absent, in a partial clone
            (folder / f"pack-{id}.promisor").touch()
        for suffix in (".pack", ".idx"):
            draft.with_suffix(suffix).chmod(0o444)
            draft.with_suffix(suffix).replace(folder / f"pack-{id}{suffix}")
    return True
