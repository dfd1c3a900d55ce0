"""How large a table may be. Past a limit it is refused before it fills the memory."""

from pathlib import Path

from baselines.data import MAX_CELLS
from baselines.errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 5_000
MAX_CELL_CHARACTERS = 4_000_000
MAX_EXPANSION = 100
"""Real tables unpack to about ten times their size."""
ALWAYS_UNPACKED_BYTES = 250_000_000


def check_size(rows: int, columns: int) -> None:
    if rows > (most := min(MAX_ROWS, MAX_CELLS // max(columns, 1))):
        raise InputError(
            f"The table has more than {most:,} rows, the limit at {columns:,} columns. "
            "Use a random sample; `score` takes any number of rows."
        )


def check_expansion(path: Path, unpacked: int, stored: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} unpacks to more than {ALWAYS_UNPACKED_BYTES / 1e6:.0f} MB and "
            f"{MAX_EXPANSION} times its size, which is the limit for a compressed file. If it is "
            "sound, save it as plain CSV."
        )
