"""Arguments that take one path or several."""

from collections.abc import Sequence
from pathlib import Path

Paths = Sequence[Path | str] | Path | str


def as_paths(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
