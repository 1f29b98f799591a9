"""The public collections, as docs/model-card.md lays them out, and their folds by patient."""

import csv
import hashlib
import itertools
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

DATA = Path(os.environ.get("OCTFLUID_DATA", Path(__file__).parents[2] / "shared" / "data"))
DUKE_EYES = ("S01", "S02", "S03", "S04", "S05")
DUKE_COLUMNS = slice(96, 640)
FOLDS = (0, 1, 2)


@dataclass(frozen=True)
class Item:
    path: Path
    collection: str
    case: str
    kind: str  # the diagnosis, or for Cirrus how it was graded
    diagnosis: str = ""  # of a Cirrus scan

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def fold(self) -> int:
        """The fold in which this patient is scored, and never trained on."""
        return _folds()[self.case]

    @property
    def is_spectralis(self) -> bool:
        return self.collection.startswith(("duke", "kermany"))

    def image(self) -> np.ndarray:
        return np.asarray(Image.open(self.path).convert("L"))

    def mask(self, folder: str) -> np.ndarray | None:
        path = self.path.parents[1] / folder / f"{self.name}.png"
        return np.asarray(Image.open(path)) if path.exists() else None


@cache
def _all_items() -> list[Item]:
    def files(pattern):
        return sorted(DATA.glob(pattern))

    found = [Item(path, "duke", path.stem[:3], "DME") for path in files("duke/images/*")]
    volumes = files("duke/volumes/*/*")
    found += [Item(path, "duke_volumes", path.parent.name, "volume") for path in volumes]
    with (DATA / "cirrus" / "index.csv").open() as index:
        for row in csv.DictReader(index):
            path = DATA / "cirrus" / "images" / f"{row['scan']}.jpg"
            found.append(Item(path, "cirrus", row["case"], row["grading"], row["diagnosis"]))
    for collection, pattern in (("kermany_masks", "images/*"), ("kermany", "*/*")):
        for path in files(f"{collection}/{pattern}"):
            diagnosis, patient, _ = path.stem.split("-")
            found.append(Item(path, collection, patient, diagnosis))
    found += [Item(path, "octid", path.stem, path.parent.name) for path in files("octid/*/*.jpeg")]
    found += [Item(p, "mexico", f"m{p.stem[:4]}", p.parent.name) for p in files("mexico/*/*")]
    return found


def _stratum(item: Item) -> tuple[int, str]:
    """Lower ranks are rarer, and a patient takes the rarest rank of their scans."""
    if item.collection == "kermany_masks":
        labels = item.mask("labels")
        marked = ((labels == 2).any(), item.mask("material").any(), labels.any(), True)
        return marked.index(True), "kermany"
    if item.collection == "cirrus":
        return (0 if item.kind == "complete" else 1, "cirrus")
    return 4, item.collection + item.kind


@cache
def _folds() -> dict[str, int]:
    """Patients are dealt out in the order of a hash, within strata so that each fold has SRF."""
    strata = {}
    for item in _all_items():
        strata[item.case] = min(_stratum(item), strata.get(item.case, (9, "")))
    deals = {stratum: itertools.cycle(FOLDS) for stratum in strata.values()}
    ordered = sorted(strata, key=lambda case: hashlib.sha256(case.encode()).digest())
    return {case: next(deals[strata[case]]) for case in ordered}


def items(collection=None, kind=None, folds=FOLDS) -> list[Item]:
    return [
        item
        for item in _all_items()
        if collection in (None, item.collection)
        and kind in (None, item.kind)
        and item.fold in folds
    ]
