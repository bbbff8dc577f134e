"""Reading what earlier formats stored."""

from typing import Any

import numpy as np


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's record in today's format. A file that was resumed holds records of several."""
    record["status"].setdefault("earlier_calls", 0)
    snapshot = record.get("snapshot")
    if snapshot:
        snapshot.setdefault("blobs", None)  # formats 1 to 3 kept none
    if snapshot and "walkers" not in snapshot:  # format 1 kept the run's own fields in the sampler's state
        state = snapshot["sampler_state"]
        state.setdefault("unsettled", np.array(False))
        snapshot |= {
            "chains": int(state["chains"]),
            "walkers": len(state["points"]),
            "unexplored": bool(state.pop("unexplored", False)),
            "bounds": state.pop("walls", None),
            "prior_box": None,
            "working": None,
        }
    if snapshot and "review_at" in snapshot["sampler_state"]:  # it holds no modes, from which to learn again
        snapshot["sampler_state"] |= {"restarts_left": np.array(0), "gap_met": np.array(False)}
    return record


def former_defaults(request: dict[str, Any], version: int) -> dict[str, Any]:
    """What the call that made a checkpoint asks for today, in the settings whose defaults have changed since."""
    sampler = request["sampler"]
    if version < 4 and sampler != "auto" and sampler.get("target_accept") == 0.8:
        return {"sampler": sampler | {"target_accept": 0.87}}
    return {}
