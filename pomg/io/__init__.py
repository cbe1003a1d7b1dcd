"""Users' files in, and networks and tables out. Each name loads its module on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pomg.io.cells import find_column, match_name
    from pomg.io.table import read_table
    from pomg.io.write import replacing, write_table

_HOMES = {
    "find_column": "cells",
    "match_name": "cells",
    "read_table": "table",
    "replacing": "write",
    "write_table": "write",
}
__all__ = [
    "find_column",
    "match_name",
    "read_table",
    "replacing",
    "write_table",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
