"""What the calibration still imports under earlier names."""

from pomg.audit.running.diagnostics import MOST_INVALID as MOST_INVALID


def add_slips(plan: object, checked: object) -> None:
    """`check` reads the source itself."""
