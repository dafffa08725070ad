"""Reads a pipeline in open.WARE's wire format, and runs it. Every mistake names its stage and parameter."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct

from gateway.query.aggregation import Aggregation, Operation
from gateway.query.geo import Geo, GeoOperation
from gateway.query.item import Asker, Pieces, QueryError
from gateway.query.sources import Historical, Live, Positions
from gateway.query.stage import Data, Stage, Time
from gateway.query.transforms import Difference, DimensionReduce
from gateway.times import parse_time

MOST_STAGES = 32
_PACKAGE = "de.openinc.opentransformations."
_ACTIONS: dict[str, type[Stage]] = {
    "historical": Historical,
    "live": Live,
    "positions": Positions,
    "difference": Difference,
    "dimension_reduce": DimensionReduce,
    "transform_aggregation": Aggregation,
    "geo": Geo,
    **dict.fromkeys(get_args(GeoOperation), Geo),
    f"{_PACKAGE}LiveDataSource": Live,
    f"{_PACKAGE}DiffTransformer": Difference,
    f"{_PACKAGE}DimensionReduceTransformer": DimensionReduce,
    f"{_PACKAGE}InMemAggregation": Aggregation,
    f"{_PACKAGE}GeoTransformer": Geo,
}


class _Request(Struct):
    stages: list[Any]
    start: Any = None
    end: Any = None
    reference: Any = None


class _Step(Struct):
    action: str
    params: dict[str, Any] = {}


def run(text: bytes | str, asker: Asker) -> Pieces:
    """The reply, as JSON. All the stages are read before any runs."""
    request = _read_request(text)
    stages, data = [], None
    for index, given in enumerate(request.stages):
        with _blaming(index, given):
            stages.append(_read_stage(msgspec.convert(given, _Step), request, asker))
    for index, stage in enumerate(stages):
        with _blaming(index, request.stages[index]):
            data = _checked(stage.run(data, asker), asker)
            if stage is stages[-1]:
                reply = data.load().reply()
    return reply


def described() -> Any:
    """The request's type, for the OpenAPI description."""
    steps = [
        msgspec.defstruct(f"Stage.{action}", [("params", shape)], tag_field="action", tag=action)
        for action, shape in _ACTIONS.items()
    ]
    stages = Annotated[list[reduce(or_, steps)], Meta(min_length=1, max_length=MOST_STAGES)]  # type: ignore[misc,valid-type]
    overrides = [("start", Time | None, None), ("end", Time | None, None), ("reference", str | None, None)]
    return msgspec.defstruct("Pipeline", [("stages", stages), *overrides])


def _checked(data: Data, asker: Asker) -> Data:
    for source in data.label.sources:
        asker.require(source)
    asker.store.database.check_deadline()
    return data


def _read_request(text: bytes | str) -> _Request:
    try:
        request = msgspec.json.decode(text, type=_Request)
    except msgspec.ValidationError as error:
        raise _in_words(error) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise QueryError(None, f"this is not JSON: {error}") from None
    if not 0 < len(request.stages) <= MOST_STAGES:
        raise QueryError("stages", f"give 1 to {MOST_STAGES} of them")
    return request


def _shape_of(action: str) -> type[Stage] | None:
    return next((shape for name, shape in _ACTIONS.items() if name.lower() == action.lower()), None)


def _read_stage(step: _Step, request: _Request, asker: Asker) -> Stage:
    if not (shape := _shape_of(step.action)):
        raise QueryError("action", f"unknown; use one of: {', '.join(name for name in _ACTIONS if '.' not in name)}")
    params = {name: value for name, value in step.params.items() if value is not None}
    for name in ("start", "end", "reference"):  # open.WARE gives these to every stage
        if name not in shape.__struct_fields__:
            params.pop(name, None)
        elif (value := getattr(request, name)) is not None:
            params[name] = value
    if step.action.lower() in get_args(GeoOperation):
        params["operation"] = step.action
    return msgspec.convert({name: _tidy(name, value, asker) for name, value in params.items()}, shape, strict=False)


def _tidy(name: str, value: Any, asker: Asker) -> Any:
    """Operations go by any case, and times may be written as commands take them."""
    if name == "operations" and isinstance(value, list):
        return [_tidy("operation", each, asker) for each in value]
    if name == "operation" and isinstance(value, str):
        return value.lower()
    if name in ("start", "end", "at") and isinstance(value, str) and not value.lstrip("-").isdecimal():
        try:
            return parse_time(value, asker.zone, asker.now)
        except ValueError as error:
            raise QueryError(name, str(error)) from None
    return value


@contextmanager
def _blaming(index: int, given: Any) -> Iterator[None]:
    try:
        yield
    except (QueryError, msgspec.ValidationError) as error:
        action = given.get("action") if isinstance(given, dict) else None
        action = action if isinstance(action, str) else None
        cause = error if isinstance(error, QueryError) else _in_words(error, action)
        blamed = QueryError(None, f"stage {index}{f' ({action})' if action else ''}, {cause}", cause.status)
        blamed.details = {"stage": index, "action": action, **cause.details}
        raise blamed from None


def _in_words(error: msgspec.ValidationError, action: str | None = None) -> QueryError:
    problem, _, at = str(error).partition(" - at `$.")
    shape = _shape_of(action or "") or Stage
    if field := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return QueryError(field[1], "missing")
    if field := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return QueryError(field[1], f"unknown; this stage takes: {', '.join(shape.__struct_encode_fields__)}")
    if problem.startswith("Invalid enum value"):
        choices = ", ".join(get_args(GeoOperation if shape is Geo else Operation))
        problem = f"{problem.removeprefix('Invalid enum value ')} is unknown; use one of: {choices}"
    return QueryError(re.split(r"\W", at)[0], problem.replace("Expected", "expected").replace(" | null", ""))
