"""Whether a row that was computed again agrees with the stored one, allowing for rounding."""

import math
from typing import Any

from mtlsim.store.rows import Row

ROUNDING = 1e-6  # relative
# These tell how well a row was computed, and rounding may change them wholly.
_DIAGNOSTICS = ("status", "message", "violations", "gap", "population_gap", "identity_residual")
_ERROR = "_integration_error"


def differences(stored: Row, again: Row, same_program: bool = True) -> dict[str, tuple[Any, Any]]:
    """The stored and the new value of each column that differs. A measure counts only if both rows have tried it.

    Another version of the program may integrate by another rule, so it is allowed the stated integration errors.
    """
    if again.run["status"] == "failed":
        return {"status": (stored.run["status"], f"failed ({again.run.get('message')})")}
    both = {name for name, given in stored.measured.items() if given is not None and name in again.measured}
    skipped = {
        each for row in (stored, again) for name in row.measured.keys() - both for each in row.measured[name] or ()
    }
    old, new = _values(stored), _values(again)
    # A solver that took another course may stop anywhere within its gap, and f then moves by about the root of that.
    gaps = [[row.run.get(name) or 0 for name in ("gap", "population_gap")] for row in (stored, again)]
    slack = 0 if gaps[0] == gaps[1] else max(*gaps[0], *gaps[1])
    found = {}
    for name, was in old.items():
        if name in skipped or name in _DIAGNOSTICS or name.endswith(_ERROR) or not (name in new or name in stored.run):
            continue
        relative = ROUNDING + (2 * slack if name == "objective" else 10 * math.sqrt(slack))
        # A difference of two risks is only as exact as they are.
        absolute = relative**2 * abs(old.get("bayes_risk") or 0)
        if not same_program:
            absolute += old.get(name + _ERROR, 0) + new.get(name + _ERROR, 0)
        if not _agree(was, new.get(name), relative, absolute):
            found[name] = (was, new.get(name))
    return found


def in_words(found: dict[str, tuple[Any, Any]]) -> list[str]:
    def shown(value: Any) -> str:
        return "absent" if value is None else f"{value:.8g}" if isinstance(value, float) else str(value)

    return [f"{name} was {shown(was)} and is now {shown(now)}" for name, (was, now) in found.items()]


def _values(row: Row) -> dict[str, Any]:
    """The row's columns, which sum up those of its tasks, and each component of its estimates."""
    table = row.estimates
    parts = zip(table.get("estimand", ()), table.get("component", ()), table.get("estimate", ()), strict=True)
    return row.run | {f"{name}[{component}]": value for name, component, value in parts if component}


def _agree(was: Any, now: Any, relative: float, absolute: float) -> bool:
    if not (isinstance(was, int | float) and isinstance(now, int | float)):
        return was == now
    both_nan = math.isnan(was) and math.isnan(now)
    return both_nan or math.isclose(was, now, rel_tol=relative, abs_tol=absolute if math.isfinite(absolute) else 0)
