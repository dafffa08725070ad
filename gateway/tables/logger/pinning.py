"""Writes a csv input as a block for the config file."""

import json
import re
from collections.abc import Mapping

from gateway.tables.logger.layout import Layout


def settings_of(layout: Layout) -> dict[str, object]:
    """Those that leave nothing to be worked out."""
    return {
        "encoding": layout.encoding,
        "separator": layout.separator,
        "quote": None if layout.quote == '"' else layout.quote,
        "skip_first_lines": layout.skip,
        "decimal": layout.decimal,
        "fields": [field.name for field in layout.fields],
        "formats": [field.format for field in layout.fields],
        "units": {field.name: field.unit for field in layout.fields if field.unit},
        "bad_values": layout.bad_values,
    }


def input_block(settings: Mapping[str, object]) -> str:
    lines = [f"{key} = {_toml(value)}" for key, value in settings.items() if value not in (None, [], {})]
    return "\n".join(["[[input]]", 'type = "csv"', *lines])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{key if re.fullmatch('[a-z0-9_]+', key) else _toml(key)} = {_toml(each)}" for key, each in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
