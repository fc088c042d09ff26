"""A report's findings in plain words."""

from optimist.models.model import Model

_HOLDOUT = 'A holdout, such as "holdout": 0.2,'


def verdict(model: Model, basis: str, leader: str | None, unbeaten: list[str]) -> str:
    """Say which arm is best or, if that cannot be said, what would help."""
    if not model.history.timeline.size:
        imported = " Imported results do not count here." if model.tally.decisions.any() else ""
        return f"There are no decisions to go by yet.{imported}"
    if basis == "none":
        return f"It cannot tell which arm is best: {_why_not(model)}"
    if leader is None:
        return "There is only one arm, so there is nothing to compare."
    if not unbeaten:
        among = "on average, over all kinds of request" if model.has_features else "of the arms being served"
        return f"“{leader}” is the best {among}, with 95% confidence."
    rivals = " or ".join(f"“{arm}”" for arm in unbeaten) if len(unbeaten) <= 3 else f"{len(unbeaten)} other arms"
    if basis == "same_time":
        remedy = f"The policy stops trying an arm long before it is proven worse. {_HOLDOUT} would settle it sooner."
    else:
        remedy = (
            "More traffic would help, and so would a larger holdout."
            if model.config.holdout
            else "More traffic would help."
        )
    where = " in the holdout" if basis == "randomised" and model.config.policy.adapts else ""
    return f"It cannot tell yet: “{leader}” looks best{where}, but may be no better than {rivals}. {remedy}"


def assumptions(model: Model, basis: str) -> list[str]:
    """List what the report takes for granted."""
    stated = {
        "Rewards take about as long to arrive for every arm.": basis != "none",
        "The traffic was not randomised. Arms are compared within the same stretch of time, which assumes that "
        "requests are alike within one, and that the gaps between arms stay steady.": basis == "same_time",
        "The intervals describe only the requests that each arm happened to get.": basis == "none",
        "Whether a decision gets rated does not depend on how good it was.": not model.learner.evidence.silence_is_zero,
        "Imported results are left out.": model.learner.evidence.timeline.imported.any(),
    }
    return [assumption for assumption, applies in stated.items() if applies]


def _why_not(model: Model) -> str:
    if model.definition.brings_actions:
        return f"each request brings its own actions. {_HOLDOUT} shows what the policy earns."
    if model.has_features and not model.config.holdout:
        return f"the policy gives each arm a different kind of request. {_HOLDOUT} would make them comparable."
    return "every decision was pinned, or chosen from only some of the arms. Let some requests choose from all of them."
