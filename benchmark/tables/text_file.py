"""A text file, plain or gzipped, and what one pass over its bytes says about it."""

import codecs
import io
import re
from pathlib import Path

import chardet
import pyarrow as pa

from baselines.errors import InputError
from benchmark.tables.limits import check_expansion

_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
_WINDOWS = tuple(f"cp{page}" for page in (932, 949, *range(1250, 1257)))
ENCODINGS = (*_UNICODE, *_WINDOWS, "mac-roman", "gb18030", "big5")
"""What tables are saved in. Among all encodings, a few words fit some rare one by chance."""
_ODDS = {"cp1252": 3}
"""Western files are far commoner. At even odds, Tromsø or España passes for Polish."""
_BLOCK_BYTES = 2**18
_SPACED = bytes.maketrans(bytes(range(64)), b" " * 64)
"""Blanks digits, line ends and most signs, none of which is part of a longer character."""


class TextFile:
    def __init__(self, path: Path, is_gzip: bool, encoding: str | None) -> None:
        self.path, self._compression = path, "gzip" if is_gzip else None
        foreign, last, size = b"", b"", 0
        with (
            pa.input_stream(path, None) as stored,
            pa.input_stream(stored, self._compression) as stream,
        ):
            while block := stream.read(_BLOCK_BYTES):
                size += len(block)
                check_expansion(path, size, stored.tell())
                last = last[-4:] + block[-4:]
                if len(foreign) <= _BLOCK_BYTES and (foreign or not block.isascii()):
                    foreign += block
        self.is_unfinished = not re.search(rb'([\r\n]|[^,;|\t]")\x1a?\Z', last.replace(b"\0", b""))
        """Whether the last line just stops, as in a file that was cut off."""
        self.encoding = _codec(encoding or _encoding_of(foreign))

    def bytes(self) -> pa.NativeFile:
        return pa.input_stream(self.path, compression=self._compression)

    def text(self) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.bytes(), encoding, newline="")


def title_of(codec: str) -> str:
    """Name an encoding as people know it."""
    known = {"cp932": "Shift-JIS (cp932)", "mac-roman": "Mac Roman"}
    return known.get(codec) or codec.upper().replace("CP125", "Windows-125")


def _encoding_of(content: bytes) -> str:
    """chardet judges by language, so it is shown each word beyond ASCII once, and no numbers."""
    words = dict.fromkeys(re.findall(rb"[^ ]+ ?", content.translate(_SPACED)))
    start = b" " if content and content[0] < 128 else b""  # a byte-order mark must stay first
    sample = start + b"".join(word for word in words if not word.isascii())
    # A lone sign, such as ¥ or º, is in no language.
    among = ENCODINGS if len(sample.replace(b" ", b"")) > 3 else (*_UNICODE, "cp1252")
    fits = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=among, compat_names=False
    )
    best = max(fits, key=lambda fit: fit["confidence"] * _ODDS.get(str(fit["encoding"]), 1))
    return best["encoding"] or "utf-8"


def _codec(name: str) -> str:
    try:
        "".encode(name)  # refuses codecs that are not for text, such as zip
    except LookupError, ValueError:
        raise InputError(
            f"Unknown --encoding {name!r}. Give a name such as utf-8, windows-1251 or shift-jis."
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")
