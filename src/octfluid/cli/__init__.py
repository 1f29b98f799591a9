"""The command. Each subcommand imports its work only when it runs, so --help is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from octfluid.cli import compare, correct, demo, evaluate, info, segment, train
from octfluid.core.errors import OctfluidError
from octfluid.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    info.info,
    segment.segment,
    correct.correct,
    compare.compare,
    evaluate.evaluate,
    train.train,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"octfluid {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Find fluid in retinal OCT scans and measure it. For research; not a medical device."""


def main() -> None:
    # The work has threads of its own; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    if sys.argv[1:2] == ["segment"] and not {"-h", "--help", "--scheduler"} & set(sys.argv):
        from octfluid.cohort.executors import warm_up

        warm_up()  # on another core, while this one reads the options and finds the scans
    try:
        app(prog_name="octfluid")
    except OctfluidError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        print(
            f"error: {error.strerror or error}{place}. What was finished is kept: mend this, and "
            "run the same command again.",
            file=sys.stderr,
        )
        sys.exit(3)
    finally:
        gc.freeze()  # spares the collector a last pass over every module
