"""Fuzz one of the readers whose parsing is our own, guided by coverage. It is not part of CI.

    pip install ".[test,fuzz]"
    python fuzz/fuzz_readers.py e2e -max_total_time=60

Options after the format's name go to libFuzzer. Any exception but an OctfluidError, any warning,
and any identity in a message stops the run, and the input is saved in the current folder. Give
that file in place of the options to run it again.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import writers

with atheris.instrument_imports(include=["octfluid"]):
    from octfluid import OctfluidError
    from octfluid.formats import (
        dicom,
        e2e,
        heyex_xml,
        metaimage,
        nifti,
        read_all,
        tiff,
        topcon,
        vol,
    )

INSTRUMENTED = (dicom, e2e, heyex_xml, metaimage, nifti, tiff, topcon, vol)  # else imported late
TINY, STEPS = writers.SMALL[:3, :6, :8], (120, 19, 50)  # so that most of a file is its headers
MEMORY_MB = 2048


def registered_e2e(folder: Path, pixels, spacing) -> Path:
    records = writers.e2e_series(1, pixels, spacing) + writers.e2e_series(2, pixels[:1], spacing)
    records += [writers.e2e_registration(1, 1, 1.01, 1, 0.1, 2), (1, -1, 5, bytes(59))]
    return writers.e2e_file(folder, records, prefix=True, per_directory=8)


SEEDS = {
    "e2e": registered_e2e,
    "vol": writers.vol,
    "fda": writers.topcon,
    "fds": writers.topcon_fds,
    "mha": lambda *arguments: writers.itk(*arguments, "v.mha"),
    "nii": lambda *arguments: writers.itk(*arguments, "v.nii"),
    "xml": writers.xml,
    "tif": writers.imagej_one_directory,
    "dcm": writers.dicom_lossless_jpeg,
}


def read_damaged(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    try:
        said = str([scan.warnings for scan in read_all(path).values()])
    except OctfluidError as error:
        said = str(error)
    assert not any(secret in said for secret in writers.IDENTITY), said


def main() -> None:
    name, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        path, corpus = SEEDS[name](Path(scratch), TINY, STEPS), Path(scratch, "corpus")
        corpus.mkdir()
        (corpus / "seed").write_bytes(path.read_bytes())
        if all(option.startswith("-") for option in options):
            options.append(str(corpus))
        warnings.simplefilter("error")
        arguments = [sys.argv[0], f"-rss_limit_mb={MEMORY_MB}", "-timeout=10", *options]
        atheris.Setup(arguments, lambda content: read_damaged(path, content))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
