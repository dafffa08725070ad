"""sqlite-utils, without numpy and pandas. It imports them wherever they are installed, for types we never store."""

import sys

_hidden = [name for name in ("numpy", "pandas") if name not in sys.modules]
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
try:
    from sqlite_utils import Database as Tables
    from sqlite_utils import Migrations
finally:
    for _name in _hidden:
        del sys.modules[_name]

__all__ = ["Migrations", "Tables"]
