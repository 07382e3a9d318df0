"""How a file's bytes become text and go back unchanged. The one place that guesses an encoding."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

_CHUNK_BYTES = 65_536
_MOST_SEARCHED_BYTES = 32_000_000  # for the first one that is not plain ASCII
_MARKS = {
    "utf-8-sig": {codecs.BOM_UTF8: "utf-8"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
}
_WESTERN = [*_MARKS, "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252"]
# Not cp1250, cp1253, cp1255, cp874 or KOI8-R: chardet often prefers them for a few Western accents.
_ALL = [*_WESTERN, "cp1251", "cp1254", "cp1256", "cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"]
_SWAP_CR_AND_LF = str.maketrans("\r\n", "\n\r")
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: str = "utf-8"
    mark: bytes = b""
    cr_only: bool = False  # lines end in a lone CR, which is decoded as LF

    @property
    def _errors(self) -> str:
        """Either handler carries what it cannot decode through as surrogates."""
        return "surrogatepass" if self.codec.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return self._swap(data[len(self.mark) :].decode(self.codec, self._errors))

    def encode(self, text: str) -> bytes:
        return self.mark + self._swap(text).encode(self.codec, self._errors)

    def stream(self, file: BinaryIO) -> Iterator[str]:
        """The text in pieces, for display: CRLF is LF."""
        file.seek(len(self.mark))
        decoder = codecs.getincrementaldecoder(self.codec)("replace")
        held = ""
        while data := file.read(_CHUNK_BYTES):
            text = held + self._swap(decoder.decode(data))
            held = "\r" if text.endswith("\r") else ""
            yield text.removesuffix("\r").replace("\r\n", "\n")
        yield held + decoder.decode(b"", final=True)

    def _swap(self, text: str) -> str:
        return text.translate(_SWAP_CR_AND_LF) if self.cr_only else text


def shown(text: str) -> str:
    """One visible character for each that a terminal would obey or that could not be decoded."""
    return _HIDDEN.sub(lambda match: chr(0x2400 + ord(match[0])) if match[0] < " " else "\ufffd", text)


def encoding_of(data: bytes, *, western: bool = False) -> Encoding | None:
    """None for binary data. With `western`, what is not Unicode is Windows-1252."""
    return detect(io.BytesIO(data), len(data) + 1, western=western)


def detect(file: BinaryIO, limit: int = _MOST_SEARCHED_BYTES, *, western: bool = False) -> Encoding | None:
    """None for a binary file. It is judged by its first chunk, within `limit`, that is not plain ASCII."""
    file.seek(0)
    start = sample = file.read(_CHUNK_BYTES)
    while (
        sample.isascii() and b"\0" not in start and file.tell() < limit and (more := file.read(_CHUNK_BYTES))
    ):
        sample = more
    sample += file.read(_CHUNK_BYTES)  # the first accent may be cut in two, or be too little to go by
    sample += (
        re.split(rb"[^\x80-\xbf]", file.read(3))[0] if b"\0" not in sample else b""
    )  # and so may the last
    if not (name := _guess(sample, _WESTERN if western else _ALL)):
        return None
    marks = _MARKS.get(name, {}).items()
    mark, codec = next(((mark, codec) for mark, codec in marks if start.startswith(mark)), (b"", name))
    text = start.decode(codec, "replace")
    if b"\0" in start and not mark and not re.search("[ \r\n]", text):
        return None  # a table of small numbers passes for UTF-16
    return Encoding(codec, mark, cr_only="\n" not in text and "\r" in text[: _CHUNK_BYTES // 4 - 2])


def _guess(sample: bytes, candidates: list[str]) -> str | None:
    # chardet takes over 100 ms to load, and would garble all of a UTF-8 file that has one stray byte.
    text = sample.decode(errors="ignore")
    stray_bytes, accents = len(sample) - len(text.encode()), len(text) - len(text.encode("ascii", "ignore"))
    if "\0" not in text and stray_bytes <= accents:
        return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"

    import chardet

    return chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"]
