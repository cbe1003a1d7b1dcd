"""Components from text and plain data, and back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator
from pydantic_core import core_schema

from pomg.kernel.config import names, notation
from pomg.kernel.config.component import Component, changed, checked, code_of, settings
from pomg.kernel.config.errors import PomgError, unknown

_CODE = re.compile(r"(.+?\.py:[\w.]+|[\w.]+:[A-Za-z_][\w.]*)(?:[:,](.*))?", re.DOTALL)


class Given:
    """Marks callable data, such as a network, which serves as its own unnamed component."""


def build(family: str, spec: Any, /, **more: Any) -> Any:
    """A component from `"name:key=value"`, `"file.py:Name"`, `{"use": name, ...}` or itself."""
    if isinstance(spec, Mapping) and "use" in spec:
        rest = {key: value for key, value in spec.items() if key != "use"}
        return build(family, spec["use"], **{**rest, **more})
    if isinstance(spec, str):
        split = _split(family, spec.strip())
        if split:
            code = names.find(family, split[0])
            return _create(family, code, {**notation.parse(split[1]), **more})
    elif callable(spec) or isinstance(spec, Component):
        return _create(family, spec, more)
    elif family == "event" and isinstance(spec, Mapping):
        return build(family, "change", **{**spec, **more})
    if family in names.PROVIDED:
        return names.provided(family)(spec, **more)
    raise PomgError(
        f"{spec!r} is no {family}.",
        f"Give a function, file.py:Name, or one of: {', '.join(sorted(names.names(family)))}.",
    )


def _split(family: str, text: str) -> tuple[str, str] | None:
    """Split text into a component's name and its settings; None if it is a data file's path."""
    name, _, rest = text.partition(":")
    if names.is_name(family, name):
        return name, rest
    code = _CODE.fullmatch(text)
    if code:
        return code[1], code[2] or ""
    if text.endswith(".py"):
        raise PomgError(f"{text!r} does not say which {family} to use.", f"Write {text}:Name.")
    if family in names.PROVIDED:
        if re.search(r"[./\\]", text if len(name) == 1 else name):
            return None
        try:
            names.existing(text)
        except PomgError:
            pass
        else:
            return None
    raise unknown(family, name, names.names(family))


def _create(family: str, code: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(code, Component):
        return code.replace(**values) if values else code
    if isinstance(code, type):
        return code(**values) if issubclass(code, Component) else code(**checked(code, values))
    if family == "scenario":
        made = code()
        if not (callable(made) or isinstance(made, Component)):
            raise PomgError(
                f"{names.name_of(code)} returned {made!r:.60}, which is no scenario.",
                "Return an Env. To audit the function itself, give it an argument `seed`.",
            )
        return _create(family, made, values)
    if not callable(code):
        raise PomgError(f"{code!r} is no {family}.", "Name a function or a class.")
    if not values:
        return code
    if isinstance(code_of(code), type) and not is_dataclass(code):
        raise PomgError(
            f"{type(code).__name__} is a plain class, so {min(values)!r} cannot be changed in an "
            "object of it.",
            "Derive it from pomg.Component, or make it a dataclass.",
        )
    values = checked(code_of(code), {**settings(code), **values})
    return code_of(code)(**values) if is_dataclass(code) else partial(code_of(code), **values)


def describe(value: Any, *, other: Callable[[Any], Any] = repr, brief: bool = False) -> Any:
    """A component as plain data that `build` reads back; `brief` leaves out defaults.

    `other` converts any value that has no plain form, such as a network given as an object.
    """
    again = partial(describe, other=other, brief=brief)
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return {str(key): again(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [again(item) for item in value]
    if isinstance(value, Component) or (callable(value) and not isinstance(value, Given)):
        values = changed(value) if brief else settings(value)
        return {"use": names.name_of(code_of(value)), **again(values)}
    return other(value)


def label(value: Any) -> str:
    """A component or a setting in the text notation, with defaults left out."""
    if isinstance(value, str):
        return value
    return notation.write(describe(value, brief=True)).removeprefix("(").removesuffix(")")


@dataclass(frozen=True)
class Family:
    """Marks a parameter that takes a component, in any form that `build` reads."""

    name: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(partial(build, self.name))


Scheduler = Annotated[Any, Family("scheduler")]
Exposure = Annotated[Any, Family("exposure")]
Policy = Annotated[Any, Family("policy")]
NetworkSource = Annotated[Any, Family("network")]
Population = Annotated[Any, Family("population")]
Prior = Annotated[Any, Family("prior")]
File = Annotated[Path, AfterValidator(names.existing)]
