"""octfluid demo"""

from pathlib import Path
from typing import Annotated

import typer

from octfluid.cli.segment import run_and_report


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")] = Path(
        "demo"
    ),
    method: Annotated[str, typer.Option(metavar="net|ncm|paper", help="How to segment.")] = "net",
) -> None:
    """Make a synthetic eye with oedema, and segment it."""
    from octfluid.core.atomic import write_atomically
    from octfluid.formats.nifti import encode_nifti
    from octfluid.measurement.fluid import measure
    from octfluid.phantom import make_phantom
    from octfluid.study.plan import plan_study

    phantom = make_phantom()
    geometry = phantom.scan.geometry
    for folder, volume in (("scans", phantom.scan.pixels), ("truth", phantom.labels)):
        (output / folder).mkdir(parents=True, exist_ok=True)
        content = encode_nifti(volume, geometry, f"octfluid phantom: {folder}")
        write_atomically(output / folder / "phantom.nii.gz", content)
    true_nl = measure(phantom.as_segmentation()).fluid_nl
    print(f"Made a phantom with {true_nl:.0f} nL of fluid in {output / 'scans'}.", flush=True)
    results = output / "results"
    run_and_report(
        plan_study([output / "scans"], results, method=method, eye="OD"), results, None, None
    )
    print(f"To check and correct it, run: octfluid review {results} --grader NAME")
