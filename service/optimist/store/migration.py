"""Brings what an earlier release stored up to the current format."""

from collections.abc import Callable

from optimist.experiments.definition import Definition
from optimist.stored import Arrays

# Applied in order to each key of format 1, where keys were Python's attribute names.
_RENAMED_FROM_1 = [
    ("._", "."),
    (".heard", ".rewarded"),
    (".wear", ".rounding_error"),
    (".lean", ".skew"),
    (".eras", ".periods"),
    (".sightings", ".candidates"),
    (".sizes.held", ".scale.largest"),
    (".sizes.", ".scale."),
    ("history.timeline.vectors", "history.gaps"),
    ("evidence.timeline.vectors", "learner.cohort_vectors"),
    ("evidence.linear", "learner.linear"),
    ("evidence.calibration", "learner.calibration"),
    ("evidence.", "learner.arms."),
    ("contextual.space", "learner.features"),
    ("contextual.unfitted", "learner.uncalibrated"),
    ("contextual.", "learner.warm_up."),
    ("_action_slots", "learner.action_slots"),
    ("learner.", "evidence."),
    ("newcomers", "new_arms"),
]


def _from_1(old: Arrays, definition: Definition) -> Arrays:
    arrays = {}
    for key, array in old.items():
        for part, replacement in _RENAMED_FROM_1:
            key = key.replace(part, replacement)
        arrays[key] = array
    arrays["history.gaps"] = arrays["history.gaps"].ravel()
    return arrays


# Each takes the arrays of a snapshot from that format to the next.
_STEPS: dict[int, Callable[[Arrays, Definition], Arrays]] = {1: _from_1}


def migrated(arrays: Arrays, stored_format: int, definition: Definition) -> Arrays:
    """Return the arrays of a snapshot as the current format has them."""
    while step := _STEPS.get(stored_format):
        arrays, stored_format = step(arrays, definition), stored_format + 1
    return arrays
