"""Reading what earlier releases stored. No other module knows that there were any."""

import re
from typing import Any

# The columns of `results` that an earlier format lacks, each with its type and its value there.
ADDED_COLUMNS = {"measured": ("TEXT", "'{}'"), "estimates": ("TEXT", "'{}'"), "fit_seconds": ("REAL", "NULL")}


def upgrade(meta: dict[str, Any], settings: list[dict[str, Any]], learners: list[dict[str, Any]]) -> None:
    """Bring a header of format 1 or 2 up to date, in place. `old_rules` then names the rules that are gone."""
    gone = []
    for setting in settings:
        family, split_by_class = setting["family"], setting.pop("split_by_class", True)
        if family["kind"] != "table":
            family.setdefault("redraw", False)
            continue
        if split_by_class:
            gone.append("its splits were stratified by class")
        if family.pop("literal", False):
            gone.append("its table was read by an earlier release's rules")
        if number := re.fullmatch(r"<DataFrame (\d+)>", str(family["path"])):
            family["path"] = int(number[1])
    for learner in learners:
        if not learner.pop("blind_folds", False) and learner["candidates"]:
            gone.append("its folds were stratified by class")
    if gone:
        meta["old_rules"] = sorted(set(gone))


def why_not_extendable(meta: dict[str, Any]) -> str | None:
    """Why no row may be added to a stored study, if it is too old for that."""
    if meta and "values" not in meta:
        return "the first release wrote it"
    return " and ".join(meta.get("old_rules", ())) or None
