"""The log of a run. It holds no path, name or message from a file, so it can be sent to anybody."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from octfluid.core.trace import trace_of
from octfluid.store.folder import WORK

LOGS = f"{WORK}/logs"
LINE_FORMAT = "%(asctime)s %(levelname)s %(message)s"

logger = logging.getLogger("octfluid")
logger.addHandler(logging.NullHandler())


class RunLog:
    """Writes to the run's own file at every level, and to the `octfluid` logger as that is set."""

    def __init__(self, file: logging.Handler) -> None:
        self._file = file

    def write(self, level: int, line: str) -> None:
        """Log one entry."""
        logger.log(level, "%s", line)
        self._file.handle(logging.LogRecord(logger.name, level, "", 0, line, None, None))


@contextmanager
def run_log(study: Path) -> Iterator[RunLog]:
    """Start a new log in the study's hidden folder. An error that ends the run is logged too."""
    (study / LOGS).mkdir(parents=True, exist_ok=True)
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}.log"
    file = logging.FileHandler(study / LOGS / name, encoding="utf-8")
    file.setFormatter(logging.Formatter(LINE_FORMAT))
    log = RunLog(file)
    try:
        yield log
    except BaseException as error:
        log.write(logging.ERROR, f"the run stopped: {trace_of(error)}")
        raise
    finally:
        file.close()
