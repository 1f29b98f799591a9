"""The formats, in one table, and the one guard round their readers."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.formats.series import Series


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    reader: str = ""  # module:function, imported on use, from paths to a list of Series
    several_series: bool = False
    advice: str = ""  # for a format that is recognised and refused

    def describe(self, paths: Sequence[Path]) -> list[Series]:
        if self.advice:
            raise UnreadableError(self.advice)
        if len(paths) == 1 and paths[0].stat().st_size == 0:
            raise UnreadableError("the file is empty")
        module, function = self.reader.split(":")
        found = getattr(import_module(f"octfluid.formats.{module}"), function)(paths)
        if not found:
            raise UnreadableError("the file holds no OCT series")
        return list(found)


IMAGE = Format(
    "image", (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".npy"), "images:describe"
)
STACK = Format("image stack", (), "images:describe_stack")
DICOM = Format("DICOM", (".dcm", ".dicom"), "dicom:describe")
HEYEX_XML = Format("HEYEX XML", (".xml",), "heyex_xml:describe", several_series=True)
NIFTI = Format("NIfTI", (".nii", ".nii.gz"), "nifti:describe")
METAIMAGE = Format("MetaImage", (".mhd", ".mha"), "metaimage:describe")
DUKE = Format("Duke .mat", (".mat",), "duke:describe")
UNKNOWN = Format(
    "unknown", (), advice="octfluid does not read this kind of file; see docs/formats.md"
)
FORMATS = (
    IMAGE,
    DICOM,
    HEYEX_XML,
    NIFTI,
    METAIMAGE,
    DUKE,
    Format("Heidelberg .vol", (".vol",), "vol:describe"),
    Format("Heidelberg .e2e", (".e2e",), "e2e:describe", several_series=True),
    Format(
        "Zeiss .img",
        (".img",),
        advice="this looks like a Zeiss Cirrus .img export, which has no header to give its "
        "layout, spacing or eye. Export standard DICOM (Ophthalmic Tomography) or the B-scans as "
        "grey images instead",
    ),
    Format(
        "Topcon",
        (".fda", ".fds"),
        advice="this is a Topcon file, a closed format. Export DICOM (Ophthalmic Tomography) or "
        "the B-scans as grey images instead",
    ),
)


def format_of(path: Path) -> Format:
    """By suffix. DICOM files often have none, and most XML files are not scans."""
    named = next((f for f in FORMATS if path.name.lower().endswith(f.suffixes)), UNKNOWN)
    if named not in (UNKNOWN, HEYEX_XML) or not path.is_file():
        return named
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError:
        return named
    if start[128:132] == b"DICM" and path.name.upper() != "DICOMDIR":
        return DICOM
    return named if b"<HEDX" in start or not start else UNKNOWN


def stem_of(path: Path) -> str:
    """The name without a format's suffix. Other dots stay: DICOM names are full of them."""
    suffixes = [s for f in FORMATS for s in f.suffixes if path.name.lower().endswith(s)]
    return path.name[: -len(suffixes[0])] if suffixes else path.name


@contextmanager
def guarded(kind: str) -> Iterator[None]:
    """Libraries quote header values in errors, warnings and logs, so none of those get out."""
    loggers = [logging.getLogger(name) for name in ("pydicom", "tifffile", "nibabel.global")]

    def silence(record: logging.LogRecord) -> bool:
        return False

    for logger in loggers:
        logger.addFilter(silence)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (OctfluidError, ImportError):
        raise
    except MemoryError:
        raise UnreadableError("there is not enough memory to read it") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UnreadableError(f"it cannot be opened: {error.strerror or 'no such file'}") from None
    except Exception:
        raise UnreadableError(f"it is truncated, damaged or not a valid {kind} file") from None
    finally:
        for logger in loggers:
            logger.removeFilter(silence)
