"""Replace a result folder whole, losing nothing that a person put into it."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from octfluid.core.atomic import write_durably
from octfluid.core.errors import OctfluidError
from octfluid.results.record import RECORD, encode_record, read_record
from octfluid.results.store import file_hash, image_name

WORK = ".octfluid"
EARLIER = "earlier"


class ResultFolder:
    """Use it through `locked`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._draft = path.parent / WORK / f"{path.name}.draft"
        self._retired = path.parent / WORK / f"{path.name}.retired"

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["ResultFolder"]:
        (path.parent / WORK).mkdir(exist_ok=True)
        with FileLock(path.parent / WORK / f"{path.name}.lock"):
            folder = cls(path)
            folder._tidy()
            try:
                yield folder
            finally:
                folder._tidy()

    def _tidy(self) -> None:
        """Undo a replacement that stopped halfway, and drop what is left of any other."""
        if self._retired.exists() and not self.path.exists():
            self._retired.rename(self.path)
        for leftover in (self._draft, self._retired):
            shutil.rmtree(leftover, ignore_errors=True)

    def record(self) -> dict[str, Any] | None:
        try:
            return read_record(self.path)
        except OctfluidError:
            return None

    def is_whole(self, record: dict[str, Any]) -> bool:
        """Every file is there. The mask may differ: a grader may be editing it."""
        paths = {self.path / name: size for name, size in record["files"].items()}
        return all(
            path.is_file() and (path.stat().st_size == size or path.name.startswith("mask."))
            for path, size in paths.items()
        )

    def mask_was_edited(self, record: dict[str, Any]) -> bool:
        if record["status"] != "ok":
            return False
        mask = self.path / image_name("mask", record["shape"])
        return mask.is_file() and file_hash(mask.read_bytes()) != record["mask_file_sha256"]

    def earlier(self) -> list[Path]:
        """Results set aside, newest first."""
        folders = [path for path in (self.path / EARLIER).glob("*") if path.name.isdigit()]
        return sorted(folders, key=lambda path: -int(path.name))

    def next_earlier(self) -> str:
        numbers = (f"{EARLIER}/{number}" for number in itertools.count(1))
        return next(name for name in numbers if not (self.path / name).exists())

    def replace(self, record: dict[str, Any], files: dict[str, bytes], set_aside: bool) -> None:
        """With `set_aside`, the present result moves to `earlier/N`. Others' files always stay."""
        record["files"] = {name: len(content) for name, content in files.items()}
        files = files | {RECORD: encode_record(record)}
        self._draft.mkdir()
        if self.path.exists():
            ours = {RECORD, *(self.record() or {}).get("files", [])}
            aside = self._draft / self.next_earlier()
            for entry in self.path.iterdir():
                if entry.name not in ours and entry.name not in files:
                    _copy(entry, self._draft / entry.name)
                elif set_aside or entry.name not in ours:
                    _copy(entry, aside / entry.name)
        for name, content in files.items():
            write_durably(self._draft / name, content)
        if self.path.exists():
            self.path.rename(self._retired)
        self._draft.rename(self.path)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def recover_interrupted(run: Path) -> None:
    """Bring back each folder whose replacement was killed between its two renames."""
    for retired in (run / WORK).glob("*.retired"):
        with ResultFolder.locked(run / retired.stem):
            pass
