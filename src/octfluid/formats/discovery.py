"""Find the scans among files and folders, without reading their pixels."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.scan import Scan
from octfluid.formats import table
from octfluid.formats.series import Series
from octfluid.formats.table import Format, format_of, guarded, stem_of

OUTPUT_MARK = ".octfluid-output"


@dataclass(frozen=True)
class Source:
    """One scan on disk. It is small, so it can be sent to a worker."""

    name: str
    path: Path  # the file, or the folder of a stack
    format: Format
    files: tuple[Path, ...]
    series: int | None = None  # from 1, in a file that holds several
    eye: str | None = None

    @property
    def key(self) -> str:
        """What makes it the same scan in a later run."""
        return self.key_of(str(self.path), self.format.name, self.series)

    @staticmethod
    def key_of(path: str, format_name: str, series: int | None) -> str:
        return f"{path}|{format_name}|{series or 1}"

    def describe(self) -> Series:
        found = self.all_series()
        if len(found) < (self.series or 1):
            raise UnreadableError("the file has changed: this series is no longer in it")
        return found[(self.series or 1) - 1]

    def all_series(self) -> list[Series]:
        with guarded(self.format.name):
            for file in self.files:
                if not file.is_file():  # a pipe would block for ever
                    raise UnreadableError("there is no such file")
            return self.format.describe(self.files)

    def read(self, series: Series | None = None) -> Scan:
        with guarded(self.format.name):
            return (series or self.describe()).scan()

    def sha256(self, series: Series) -> str:
        """Of the one file, or of the several files' own hashes in order."""
        digests = []
        with guarded(self.format.name):
            for path in series.files:
                with path.open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return (
            digests[0]
            if len(digests) == 1
            else hashlib.sha256("".join(digests).encode()).hexdigest()
        )


def discover(inputs: Sequence[Path | str], stack: bool = False) -> list[Source]:
    """Folders are searched, and files of unknown kinds in them are passed over."""
    found: list[Source] = []
    named = defaultdict(list)
    for path in (Path(os.path.abspath(given)) for given in inputs):  # noqa: PTH100 (keeps links)
        if not path.is_dir():
            named[path.parent].append(path)
            continue
        before = len(found)
        for folder, files in walk(path):
            found += _sources(path, folder, _scan_files(files), stack)
        if len(found) == before:
            raise OctfluidError(f"no scans were found in {path}")
    for folder, files in named.items():
        found += _sources(folder, folder, {file: format_of(file) for file in files}, stack)
    return list({source.key: source for source in found}.values())


def walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files in order of number. Hidden files and our own output stay out."""
    seen = set()

    def refuse(error: OSError) -> None:
        raise OctfluidError(f"cannot search {error.filename}: {error.strerror}")

    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen or (folder != root and _is_output(folder, files)):
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(
            (f for f in folders if not f.startswith((".", "__MACOSX"))), key=by_number
        )
        yield folder, [folder / f for f in sorted(files, key=by_number) if not f.startswith(".")]


def make_output_folder(folder: Path) -> None:
    """Searches pass over a marked folder, so one that holds other things is never marked."""
    if folder.exists() and not folder.is_dir():
        raise OctfluidError(f"{folder} is a file: give a folder to -o")
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARK).touch()


def _is_output(folder: Path, files: list[str]) -> bool:
    if OUTPUT_MARK in files:
        return True
    return "result.json" in files and b'"octfluid"' in (folder / "result.json").read_bytes()[:300]


def by_number(name: str) -> list[str | int]:
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(parts)]


def name_under(root: Path, path: Path) -> str:
    """The path from the searched folder, joined by underscores. RETOUCH names only the folder."""
    if path.name.lower() in ("oct.mhd", "reference.mhd"):
        path = path.parent
    if path == root:
        return path.name
    return "_".join([*path.relative_to(root).parts[:-1], stem_of(path)])


def _scan_files(files: list[Path]) -> dict[Path, Format]:
    formats = {file: format_of(file) for file in files}
    ignored = {table.UNKNOWN}
    if table.HEYEX_XML in formats.values():
        ignored.add(table.IMAGE)  # those are its B-scans and its localizer
    return {
        file: kind
        for file, kind in formats.items()
        if kind not in ignored and file.name.lower() != "reference.mhd"
    }


def _sources(root: Path, folder: Path, files: dict[Path, Format], stack: bool) -> Iterator[Source]:
    def together(kind: Format, paths: list[Path], place: Path) -> Source:
        return Source(name_under(root, place), place, kind, tuple(paths))

    images = [file for file, kind in files.items() if kind == table.IMAGE]
    stacked = set(images) if stack and len(images) > 1 else set()
    if stacked:
        yield together(table.STACK, images, folder)
    groups = _dicom_groups([file for file, kind in files.items() if kind == table.DICOM])
    for group in groups:
        yield together(table.DICOM, group, folder if len(groups) == 1 < len(group) else group[0])
    for file, kind in files.items():
        if kind.several_series:
            yield from _each_series(together(kind, [file], file))
        elif kind != table.DICOM and file not in stacked:
            yield together(kind, [file], file)


def _each_series(whole: Source) -> list[Source]:
    try:
        series = whole.all_series()
    except UnreadableError:
        return [whole]  # it fails again, by name, when it is read
    if len(series) == 1:
        return [whole]
    return [
        Source(f"{whole.name}_{n}", whole.path, whole.format, whole.files, n, each.geometry.eye)
        for n, each in enumerate(series, 1)
    ]


def _dicom_groups(files: list[Path]) -> list[list[Path]]:
    """Fundus pictures and reports beside a tomography series are not failures."""
    if len(files) < 2:
        return [[file] for file in files]
    from octfluid.formats import dicom

    headers, others, suspects = {}, [], []
    for file in files:
        try:
            with guarded("DICOM"):
                header = dicom.read_header(file)
                if dicom.is_tomography(header):
                    dicom.group_series({file: header})
                    headers[file] = header
                elif header.get("Modality") in (None, "OPT") or header.SOPClassUID.is_private:
                    suspects.append([file])
                else:
                    others.append([file])
        except UnreadableError:
            suspects.append([file])
    with guarded("DICOM"):
        return (dicom.group_series(headers) or others) + suspects
