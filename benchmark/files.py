"""Write a file so that a reader sees the old one or the new one, never a part."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PARTIAL = re.compile(r"\.partial-[0-9a-f]+(?=-|\.lock$)")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `path` if the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    stem = f".partial-{secrets.token_hex(6)}"
    partial = path.with_name(f"{stem}-{path.name}")
    with _owning(partial, stem, wait=True):
        yield partial
        partial.replace(path)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def _remove_abandoned(folder: Path) -> None:
    """A killed writer leaves its file, but not its lock. A process id could be another host's."""
    for file in folder.glob(".partial-*"):
        if stem := _PARTIAL.match(file.name):
            with suppress(OSError), _owning(file, stem[0], wait=False):
                pass


@contextmanager
def _owning(file: Path, stem: str, wait: bool) -> Iterator[None]:
    """Hold a temporary file's lock, and afterwards remove both."""
    lock = FileLock(file.with_name(f"{stem}.lock"), blocking=wait)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        for leftover in (file, Path(lock.lock_file)):
            with suppress(OSError):
                leftover.unlink()
