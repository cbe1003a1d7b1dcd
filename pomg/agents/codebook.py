"""What a survey's columns and codes mean: from a codebook, or from the file's own labels."""

import io
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pomg.agents.populations import Microdata
from pomg.io.cells import fold, match_name
from pomg.io.components import PopulationFile
from pomg.io.frames import typed_format
from pomg.io.text import load
from pomg.kernel.config.component import parts
from pomg.kernel.config.errors import PomgError, unknown

_FIELDS = ("label", "values", "unit", "sentence")
_HEADINGS = ("column", "label", "unit", "sentence", "value", "meaning")
_NO_ANSWER = re.compile(
    r"refus|n.?t know|not (avail|applic|asked)|no answer|missing|inap|^(dk|n/?a|iap)$", re.I
)


@dataclass(frozen=True)
class Entry:
    """One column of a survey in words.

    Attributes:
        label: What it is called, such as "age".
        values: The meaning of each code.
        unit: Of its numbers.
        sentence: How prose tells it, with `{}` for the value.
        verbatim: Whether the label is a file's own heading, which fits into no sentence.
    """

    label: str
    values: Mapping[float | str, str] = field(default_factory=dict)
    unit: str = ""
    sentence: str = ""
    verbatim: bool = False

    def meaning(self, value: object) -> str:
        return self.values.get(_code(value), "")

    def around(self, value: object) -> list[tuple[float, str]]:
        """The nearest codes below and above a number, if both exist: the ends of its scale."""
        if not isinstance(value, int | float):
            return []
        codes = [code for code in self.values if isinstance(code, float)]
        codes = [code for code in codes if not _NO_ANSWER.search(self.values[code])]
        below = [code for code in codes if code < value]
        above = [code for code in codes if code > value]
        if not below or not above:
            return []
        if min(above) - max(below) > 10 and (max(below), min(above)) != (0, 100):
            return []  # these are special codes around a count, and no scale
        return [(code, self.values[code]) for code in (max(below), min(above))]


def read_codebook(given: Path | Mapping[str, Any]) -> dict[str, Entry]:
    """A codebook from a mapping, a TOML file or a table, by the name of each column."""
    if isinstance(given, Path):
        given = _toml(given) if given.suffix.lower() == ".toml" else _table(given)
    return {name: _entry(name, told) for name, told in given.items()}


def labels_of(population: Any) -> dict[str, Entry]:
    """What the files behind a population say of their columns, by the agents' names for those."""
    found: dict[str, Entry] = {}
    for part in parts(population):
        if isinstance(part, PopulationFile):
            found |= _file_labels(part.path, part.encoding)
        elif isinstance(part, Microdata):
            found |= _survey_labels(part)
    return found


def _survey_labels(survey: Microdata) -> dict[str, Entry]:
    labels = {}
    if isinstance(survey.data, Path):
        labels = _file_labels(survey.data, survey.read.get("encoding"))
    found = {}
    for name, source in (survey.columns or {name: name for name in labels}).items():
        entry = labels.get(match_name(labels, source) or "")
        if entry and name not in survey.scale:  # a scaled column no longer holds the codes
            found[name] = entry
    return found


def _file_labels(path: Path, encoding: str | None) -> dict[str, Entry]:
    return _labels_then(path, encoding, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _labels_then(path: Path, encoding: str | None, stamp: int) -> dict[str, Entry]:
    file = load(path)
    kind = typed_format(file)
    if kind == "Stata":
        import pandas as pd

        with pd.read_stata(io.BytesIO(file.data), iterator=True) as reader:
            labels, sets = reader.variable_labels(), reader.value_labels()
            # pandas has no public way to say which set of labels a column uses.
            values = dict(zip(labels, map(sets.get, reader._lbllist), strict=True))
    elif kind == "SPSS":
        import pyreadstat

        _, meta = pyreadstat.read_sav(io.BytesIO(file.data), metadataonly=True, encoding=encoding)
        labels, values = meta.column_names_to_labels, meta.variable_value_labels
    else:
        return {}
    return {
        name: Entry(label or name, _meanings(values.get(name) or {}), verbatim=True)
        for name, label in labels.items()
        if label or values.get(name)
    }


def merged(*codebooks: Mapping[str, Entry]) -> dict[str, Entry]:
    """A later codebook overrules an earlier one, but keeps its codes where it gives none."""
    found: dict[str, Entry] = {}
    for codebook in codebooks:
        for name, entry in codebook.items():
            earlier = found.get(name, entry)
            found[name] = replace(entry, values=entry.values or earlier.values)
    return found


def _entry(name: str, told: Any) -> Entry:
    told = {"label": told} if isinstance(told, str) else told
    if not isinstance(told, Mapping) or not isinstance(told.get("values", {}), Mapping):
        raise PomgError(
            f"The codebook has {told!r:.80} for {name!r}.",
            'Give a label, or a table such as {label = "sex", values = {1 = "male"}}.',
        )
    if strange := told.keys() - set(_FIELDS):
        raise unknown(f"field of the codebook's {name!r}", min(map(str, strange)), _FIELDS)
    sentence = str(told.get("sentence", ""))
    if sentence and "{}" not in sentence:
        raise PomgError(
            f"The codebook's sentence for {name!r} has no place for the value.",
            'Put {} in it, as in "You are {} years old."',
        )
    label = str(told.get("label") or name.replace("_", " "))
    # "Age of respondent" is a heading, where "age" can follow "Your".
    heading = label[:1].isupper() or label.endswith("?")
    values = _meanings(told.get("values", {}))
    return Entry(label, values, str(told.get("unit", "")), sentence, heading)


def _meanings(values: Mapping[Any, Any]) -> dict[float | str, str]:
    """Without those that only repeat their code, as the inner points of a scale often do."""
    return {_code(code): str(said) for code, said in values.items() if _code(said) != _code(code)}


def _code(value: object) -> float | str:
    """A code as a number where it is one, so that 1, 1.0 and "1" are the same."""
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return str(value).strip()


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise PomgError(
            f"The codebook {path.name} cannot be read: {error}.",
            "Correct it, and save it as UTF-8.",
        ) from None


def _table(path: Path) -> dict[str, Any]:
    """A row for each column, or for each of its codes. An empty `column` continues the last."""
    from pomg.io.table import use_table

    frame = use_table(path, ids=("value",), text=[h for h in _HEADINGS if h != "value"])
    remedy = f"Give it the headings {', '.join(_HEADINGS)}; only the first is required."
    if "column" not in frame or ("value" in frame) != ("meaning" in frame):
        found = ", ".join(map(str, frame.columns[:8]))
        raise PomgError(f"The codebook {path.name} has the headings {found}.", remedy)
    entries: dict[str, Any] = {}
    name = ""
    for row in frame.to_dict("records"):
        cells = {key: cell.strip() for key, cell in row.items() if isinstance(cell, str) and cell}
        name = cells.get("column", name)
        _add_row(entries.setdefault(name, {"values": {}}), cells, f"{name!r} in {path.name}")
    spellings = {fold(name): name for name in entries}
    if twins := entries.keys() - spellings.values():
        twin = min(twins)
        raise PomgError(
            f"The codebook {path.name} has both {twin!r} and {spellings[fold(twin)]!r}.",
            "Spell each column in one way.",
        )
    if not entries:
        raise PomgError(f"The codebook {path.name} has no rows.", "Add one for each column.")
    return entries


def _add_row(entry: dict[str, Any], cells: Mapping[str, str], where: str) -> None:
    if ("value" in cells) != ("meaning" in cells):
        raise PomgError(f"A row of {where} has only one of value and meaning.", "Fill in both.")
    said = {key: cells[key] for key in ("label", "unit", "sentence") if key in cells}
    codes = {cells["value"]: cells["meaning"]} if "value" in cells else {}
    for known, new in ((entry, said), (entry["values"], codes)):
        if clash := [key for key in new if known.get(key, new[key]) != new[key]]:
            raise PomgError(f"Two rows of {where} differ on {clash[0]}.", "Keep one of them.")
        known.update(new)
    if len({type(_code(code)) for code in entry["values"]}) > 1:
        listed = ", ".join(entry["values"])
        raise PomgError(f"The values of {where} mix numbers and text: {listed}.", "Correct them.")
