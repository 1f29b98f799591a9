"""The list's own columns, such as the arm or the acuity, with numbers read as numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from octfluid.analysis.summary import LISTED_PREFIX, Row, listed_cells
from octfluid.analysis.table_columns import OWN_NAMES, Column, ColumnType
from octfluid.study.sheet import NOTHING

# A leading zero, or more digits than a spreadsheet keeps, marks a code and not a number.
INTEGER = re.compile(r"[+\-−]?(0|[1-9][0-9]{0,14})")
DECIMAL = re.compile(r"[+\-−]?(0|[1-9][0-9]{0,14})?[.,][0-9]+([eE][+-]?[0-9]{1,2})?")
MAY_MARK_THOUSANDS = re.compile(r"[+\-−]?[1-9][0-9]{0,2},[0-9]{3}")
# What stands for a missing number: the words that people type, and a spreadsheet's errors.
NO_NUMBER = frozenset({*NOTHING, ".", "#div/0!", "#value!", "#ref!", "#num!"})

Cell = str | int | float | None


@dataclass(frozen=True)
class ListedColumn:
    """One of the list's own columns: its heading in summary.csv, and its column in the tables."""

    heading: str
    column: Column

    def cell(self, scan: Row) -> Cell:
        """Its value for one row of the summary."""
        text = scan.get(self.heading) or ""
        if self.column.type == "text":
            # Words that look the same must make one group, however they were typed.
            return " ".join(unicodedata.normalize("NFC", text).split()) or None
        if text.lower() in NO_NUMBER:
            return None
        number = text.replace("−", "-").replace(",", ".")
        return int(number) if self.column.type == "integer" else float(number)


def listed_columns(scans: Sequence[Row]) -> list[ListedColumn]:
    """Every column that a list gave for any of a study's scans, in the list's order."""
    headings = dict.fromkeys(heading for scan in scans for heading in listed_cells(scan))
    columns, taken = [], set(OWN_NAMES)
    for heading in headings:
        name = heading
        while name in taken or (name != heading and name in headings):
            name = LISTED_PREFIX + name
        taken.add(name)
        kind = column_type(scan.get(heading) or "" for scan in scans)
        columns.append(ListedColumn(heading, Column(name, kind, "A column of your list.")))
    return columns


def column_type(cells: Iterable[str]) -> ColumnType:
    """Whether a column holds only numbers. If it could be read in two ways, it stays text.

    Examples
    --------
    >>> column_type(["62", "n/a"]), column_type(["0,3", "-0,1", "1"])
    ('integer', 'number')
    >>> column_type(["007"]), column_type(["1,250"]), column_type(["6/12"])
    ('text', 'text', 'text')
    """
    filled = {cell for cell in cells if cell.lower() not in NO_NUMBER}
    others = {cell for cell in filled if not INTEGER.fullmatch(cell)}
    if not others:
        return "integer" if filled else "text"
    if not all(map(DECIMAL.fullmatch, others)):
        return "text"
    with_comma = {cell for cell in others if "," in cell}
    if with_comma and (with_comma != others or all(map(MAY_MARK_THOUSANDS.fullmatch, others))):
        return "text"
    return "number"
