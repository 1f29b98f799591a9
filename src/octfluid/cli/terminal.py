"""Tables and progress. Users' text is never read as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns, never wrapped or cut, so that they can be copied and searched."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    if title:
        print(f"\n{title}")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def say(line: str) -> None:
    """Tell the user something at once, apart from the command's results."""
    print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """A bar on a terminal. Gives a function of the count done and a line to print, if any."""
    if not sys.stderr.isatty():

        def log(done: int, line: str) -> None:
            if line:
                say(f"[{done}/{total}] {line}")

        yield log
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
        task = bar.add_task(what, total=total)

        def update(done: int, line: str) -> None:
            bar.update(task, completed=done)
            if line:
                console.print(line)

        yield update
