"""What `octfluid train` gains on a collection that the starting model never saw.

python benchmarks/fine_tuning.py runs
"""

import subprocess
import sys
from pathlib import Path

from corpus import DATA, DUKE_COLUMNS
from train_shipped import train

STEPS = 400
HELD_OUT = 0.4  # two of Duke's five eyes

if __name__ == "__main__":
    runs, duke = Path(sys.argv[1]), DATA / "duke"
    command = [sys.executable, "-m", "octfluid", "train", duke / "images"]
    command += ["--masks", duke / "grader1", "--masks", duke / "grader2"]
    command += ["--columns", f"{DUKE_COLUMNS.start}-{DUKE_COLUMNS.stop - 1}"]
    command += ["--from", train("without-duke", runs), "-o", runs / "fine-tuned.onnx"]
    subprocess.run([*map(str, command), f"--steps={STEPS}", f"--holdout={HELD_OUT}"], check=True)
