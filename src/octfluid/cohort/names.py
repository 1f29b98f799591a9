"""Give each scan a folder name of its own that stays its own in every later run."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from octfluid.cohort.summary import run_lock
from octfluid.core.atomic import write_atomically
from octfluid.core.errors import OctfluidError
from octfluid.formats.discovery import Source
from octfluid.results.folder import WORK
from octfluid.results.record import read_record, result_folders

MAX_NAME_BYTES = 150
RESERVED = {"summary.csv", "index.html", "result.json"}


def claim_names(run: Path, sources: Sequence[Source]) -> list[str]:
    register = run / WORK / "names.json"
    with run_lock(run):
        names = json.loads(register.read_bytes()) if register.exists() else _from_results(run)
        used = [*names.values(), *(entry.name for entry in run.iterdir()), *RESERVED]
        taken = {name.casefold() for name in used}  # some file systems ignore letter case
        for source in sources:
            if source.key not in names:
                name = next(n for n in _candidates(source) if n.casefold() not in taken)
                names[source.key] = name
                taken.add(name.casefold())
        write_atomically(register, json.dumps(names).encode())
    return [names[source.key] for source in sources]


def _from_results(run: Path) -> dict[str, str]:
    """Copying a run often leaves its hidden folder behind."""
    names = {}
    for folder in result_folders(run):
        try:
            origin = read_record(folder)["input"]
        except OctfluidError:
            continue
        names[Source.key_of(origin["path"], origin["format"], origin["series"])] = folder.name
    return names


def _candidates(source: Source) -> list[str]:
    digest = hashlib.sha256(os.fsencode(source.key)).hexdigest()
    name, parent = _safe(source.name), source.path.parent.name
    within_parent = [] if name.startswith(f"{parent}_") else [_safe(f"{parent}_{name}")]
    return [name, *within_parent, f"{name}_{digest[:6]}", f"{name}_{digest}"]


def _safe(name: str) -> str:
    name = re.sub(r"[\x00-\x1f/\\]", "_", name).strip(". ")
    return name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore") or "scan"
