"""result.json: what was measured, from what, and with what."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from octfluid.core.errors import OctfluidError
from octfluid.version import __version__

FORMAT_VERSION = 1
CORRECTION_VERSION = 1  # of the file that report.html saves
RECORD = "result.json"


@dataclass(frozen=True)
class Subject:
    """What the user's list says of a scan. Nothing here comes from a header."""

    patient: str | None = None
    date: str | None = None


@dataclass(frozen=True)
class Provenance:
    scan: str
    input: dict[str, Any]
    settings: dict[str, Any]
    subject: Subject = field(default_factory=Subject)
    correction: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Provenance":
        subject, notes = Subject(**record["subject"]), tuple(record["notes"])
        return cls(
            record["scan"],
            record["input"],
            record["settings"],
            subject,
            record["correction"],
            notes,
        )

    def record(self, status: str, **facts: Any) -> dict[str, Any]:
        head = {"format": "octfluid", "format_version": FORMAT_VERSION, "status": status}
        return head | {"octfluid_version": __version__} | asdict(self) | facts


def encode_record(record: dict[str, Any]) -> bytes:
    return json.dumps(record, indent=1, allow_nan=False).encode()


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise OctfluidError(f"{folder} is not a result folder: it has no {RECORD}") from None
    except ValueError:
        raise OctfluidError(f"{folder / RECORD} is damaged") from None
    if not isinstance(record, dict) or record.get("format") != "octfluid":
        raise OctfluidError(f"{folder / RECORD} was not written by octfluid")
    if record.get("format_version") != FORMAT_VERSION:
        raise OctfluidError(
            f"{folder / RECORD} has format version {record.get('format_version')}, and this "
            f"octfluid reads version {FORMAT_VERSION}: upgrade octfluid"
        )
    return record


def result_folders(path: Path) -> list[Path]:
    """A result folder itself, or those of a run."""
    if (path / RECORD).is_file():
        return [path]
    return sorted(r.parent for r in path.glob(f"*/{RECORD}") if not r.parent.name.startswith("."))
