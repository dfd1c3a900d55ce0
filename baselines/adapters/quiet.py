"""Keep the adapted libraries' chatter out of the user's terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quietly() -> Iterator[None]:
    for name in ("causalml", "duecredit"):
        logging.getLogger(name).disabled = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            yield
    finally:
        for name in ("causalml", "duecredit"):
            logging.getLogger(name).disabled = False
