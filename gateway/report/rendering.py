"""Templates, which escape whatever they are given. The report's are here, and the pages add their own."""

from datetime import tzinfo
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from gateway.report import words
from gateway.report.chart import Chart

FOLDER = Path(__file__).parent / "templates"


@cache
def templates(*folders: Path) -> Environment:
    """Each needs `zone` among its values."""
    loader = FileSystemLoader([*folders, FOLDER])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"words": words, "Chart": Chart}
    environment.filters |= {"moment": _moment, "quantity": words.quantity, "lasting": words.length}
    return environment


@cache
def stylesheet() -> str:
    return (FOLDER / "report.css").read_text("utf-8")


@pass_context
def _moment(context: Context, time: int, *pattern: str) -> str:
    zone: tzinfo | None = context["zone"]
    return words.moment(time, zone, *pattern)
