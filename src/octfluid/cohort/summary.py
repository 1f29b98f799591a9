"""summary.csv and index.html, made afresh from the result folders of a run."""

from pathlib import Path
from typing import Any

from filelock import FileLock

from octfluid.core.atomic import DRAFTS, write_atomically
from octfluid.core.errors import OctfluidError
from octfluid.formats.discovery import by_number
from octfluid.report.render import render
from octfluid.report.tables import encode_csv
from octfluid.results.folder import WORK
from octfluid.results.record import read_record, result_folders

KINDS = ("fluid", "irf", "srf")
COLUMNS = [
    *("scan", "status", "patient", "eye", "date", "method", "corrected", "fluid_pixels"),
    *(f"{kind}_nl{end}" for kind in KINDS for end in ("", "_low", "_high")),
    *("ped_nl", "irf_pixels", "srf_pixels", "fluid_mm2", "doubtful_pixels"),
    *(f"fluid_{mm}mm_{what}" for mm in (1, 3, 6) for what in ("nl", "scanned")),
    *("central_subfield_thickness_um", "grid_centred_on", "pockets", "largest_pocket_nl"),
    *("bscans", "unreadable_bscans"),
    *(f"spacing_{axis}_um" for axis in ("bscan", "depth", "ascan")),
    *("spacing_origin", "error", "warnings", "input"),
]


def is_run(folder: Path) -> bool:
    return (folder / WORK / "names.json").is_file()


def run_lock(run: Path) -> FileLock:
    return FileLock(run / WORK / ".run.lock")


def refresh_summary(run: Path) -> list[dict[str, Any]]:
    with run_lock(run):
        for leftover in run.glob(DRAFTS):  # of a run that was killed while it wrote these
            leftover.unlink()
        folders = sorted(result_folders(run), key=lambda path: (by_number(path.name), path.name))
        rows = [_row(folder) for folder in folders]
        write_atomically(run / "summary.csv", encode_csv(COLUMNS, rows))
        page = render("index.html", title=run.name, rows=rows)
        write_atomically(run / "index.html", page.encode(errors="replace"))
    return rows


def _row(folder: Path) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"scan": folder.name, "status": "failed"}
    try:
        record = read_record(folder)
    except OctfluidError as error:
        return row | {"error": str(error)}
    row |= record["subject"] | {"status": record["status"], "input": record["input"]["path"]}
    row |= {"method": record["settings"]["method"], "eye": record["settings"]["eye"]}
    if record["status"] != "ok":
        return row | {"error": record["error"]}
    spacing = record["geometry"]["spacing"]
    row |= {f"spacing_{axis}_um": spacing[axis] for axis in ("bscan", "depth", "ascan")}
    return (
        row
        | _figures(record["measurements"])
        | {
            "eye": record["geometry"]["eye"],
            "date": record["date"],
            "corrected": "yes" if record["corrected"] else "no",
            "spacing_origin": "/".join(dict.fromkeys(spacing["origins"])),
            "warnings": " ".join(record["warnings"]),
        }
    )


def _figures(found: dict[str, Any]) -> dict[str, Any]:
    pixels, grid = found["pixels"], found["grid"]
    row = {f"{kind}_pixels": pixels[kind]["value"] for kind in KINDS if kind in pixels}
    for kind, amount in (found["nl"] or {}).items():
        row[f"{kind}_nl"] = amount["value"]
        row |= {f"{kind}_nl_{end}": amount[end] for end in ("low", "high") if kind in KINDS}
    for name, circle in (grid["circles"] if grid else {}).items():
        row[f"fluid_{name}_nl"] = circle["nl"].get("fluid", {}).get("value")
        row[f"fluid_{name}_scanned"] = circle["scanned"]
    return row | {
        "fluid_mm2": found["fluid_mm2"] if len(found["bscans"]) == 1 or not found["nl"] else None,
        "doubtful_pixels": pixels["fluid"]["high"] - pixels["fluid"]["low"],
        "central_subfield_thickness_um": found["central_subfield_thickness_um"],
        "grid_centred_on": grid and grid["centred_on"],
        "pockets": found["pockets"]["count"],
        "largest_pocket_nl": found["pockets"]["largest_nl"],
        "bscans": len(found["bscans"]),
        "unreadable_bscans": found["bscans"].count(None),
    }
