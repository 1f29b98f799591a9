"""Fill a template. Every value is escaped, so users' text stays text."""

import base64
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from octfluid.core.lesions import COLOURS
from octfluid.report.tables import KIND_NAMES, figure, region_name
from octfluid.version import __version__

TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=figure, region=region_name, link=lambda name: quote(name, safe="", errors="replace")
    )
    environment.globals.update(
        version=__version__,
        colours=COLOURS,
        kind_names=KIND_NAMES,
        asset=lambda name: Markup((TEMPLATES / name).read_text("utf-8")),
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
