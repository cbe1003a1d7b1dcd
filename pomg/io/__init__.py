"""Users' files in, and networks and tables out. Each name loads its module on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pomg.io.cells import find_column, match_name
    from pomg.io.export import write_network
    from pomg.io.network import read_network
    from pomg.io.reading import Reading
    from pomg.io.record.questions import first_difference
    from pomg.io.record.reader import Record, open_record
    from pomg.io.record.recorder import Recorder, recording
    from pomg.io.table import read_table
    from pomg.io.write import replacing, write_table

_HOMES = {
    "find_column": "cells",
    "match_name": "cells",
    "read_network": "network",
    "Reading": "reading",
    "write_network": "export",
    "read_table": "table",
    "first_difference": "record.questions",
    "open_record": "record.reader",
    "Record": "record.reader",
    "Recorder": "record.recorder",
    "recording": "record.recorder",
    "replacing": "write",
    "write_table": "write",
}
__all__ = [
    "Reading",
    "Record",
    "Recorder",
    "find_column",
    "first_difference",
    "match_name",
    "open_record",
    "read_network",
    "read_table",
    "recording",
    "replacing",
    "write_network",
    "write_table",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
