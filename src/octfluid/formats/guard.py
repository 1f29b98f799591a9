"""Turn a library's failure on a file into a message that quotes nothing from the file.

Libraries put header values, patients' names among them, into their errors, warnings and logs.
"""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from octfluid.core.errors import OctfluidError, UnreadableError

LOGGERS = ("pydicom", "tifffile", "nibabel.global", "highdicom")
# A library may put its warning down to its caller, so our own readers are listed too.
WARNING_MODULES = r"(pydicom|highdicom|tifffile|nibabel|nrrd|PIL|openpyxl|scipy\.io|octfluid\.form)"
# No content of a file can cause these.
PROGRAM_FAULTS = (NameError, ImportError)


class _QuietLibraries:
    """Silences the libraries while any thread is inside.

    Warnings filters belong to the whole process. If each thread saved and restored them itself,
    the last to leave would restore another's, so the first to enter saves them for all.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside > 1:
                return
            self._undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=WARNING_MODULES)
            for logger in map(logging.getLogger, LOGGERS):
                logger.addFilter(_reject)
                self._undo.callback(logger.removeFilter, _reject)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


def _reject(record: logging.LogRecord) -> bool:
    return False


_quiet_libraries = _QuietLibraries()


@contextmanager
def reading() -> Iterator[None]:
    """Surround our own reading of a file.

    A file that cannot be opened, or that does not fit in memory, raises UnreadableError. Any other
    exception is a bug of ours and passes unchanged. NumPy does not warn, because a damaged header
    may hold any number.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise UnreadableError("there is not enough memory to read it") from None
    except OSError as error:
        raise UnreadableError(f"it cannot be opened: {error.strerror or 'no such file'}") from None


@contextmanager
def guarded(kind: str) -> Iterator[None]:
    """Surround a library's decoding of a file, and as little else as possible.

    Libraries raise errors of every type on damaged input, so whatever fails inside is put down to
    the file.

    Parameters
    ----------
    kind : str
        The format's name, for the message.

    Examples
    --------
    >>> import json
    >>> with guarded("JSON"):
    ...     json.loads("{'name': 'Müller'")
    Traceback (most recent call last):
    octfluid.core.errors.UnreadableError: it is truncated, damaged or not a valid JSON file
    """
    passed_on = (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError)
    with reading(), _quiet_libraries:
        try:
            yield
        except (OctfluidError, *PROGRAM_FAULTS, *passed_on):
            raise
        except Exception:
            raise UnreadableError(f"it is truncated, damaged or not a valid {kind} file") from None
