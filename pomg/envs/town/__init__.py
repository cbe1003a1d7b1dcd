"""A town that the researcher can enter."""

from pomg.envs.town.events import Happening
from pomg.envs.town.mapfile import map_data, map_from_data, parse_map, read_map, write_map
from pomg.envs.town.notes import FieldNotes
from pomg.envs.town.scenario import Town
from pomg.envs.town.sight import Sight
from pomg.envs.town.townmap import TownMap

__all__ = [
    "FieldNotes",
    "Happening",
    "Sight",
    "Town",
    "TownMap",
    "map_data",
    "map_from_data",
    "parse_map",
    "read_map",
    "write_map",
]
