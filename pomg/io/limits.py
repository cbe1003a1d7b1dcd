"""Limits on input, set well above real use. Each is raised by an environment variable."""

import os

from pomg.kernel.errors import PomgError

# name: (default, what is counted)
LIMITS = {
    "file_bytes": (4 * 2**30, "bytes"),
    "unpacked_bytes": (4 * 2**30, "bytes"),
    "packing_ratio": (200, "bytes for each packed byte"),
    "nesting": (100, "levels of nesting"),
    "cells": (200_000_000, "cells"),
    "agents": (10_000_000, "agents"),
    "edges": (200_000_000, "edges"),
    "runs": (1_000_000, "runs"),
}


def limit(name: str) -> int:
    return int(float(os.environ.get(f"POMG_MAX_{name.upper()}", LIMITS[name][0])))


def check(name: str, count: int, what: str) -> None:
    if count > limit(name):
        raise PomgError(
            f"{what} has {count:,} {LIMITS[name][1]}, over the limit of {limit(name):,}.",
            f"If that is meant, raise it with the environment variable POMG_MAX_{name.upper()}.",
        )
