"""The verdict on one run."""

import math
import re
from typing import NamedTuple

from scipy import stats

from benchmarks.field.quantities import Moments
from benchmarks.field.references import Reference

FALSE_ALARMS = 0.001  # the chance of calling a right run wrong
DEGREES_OF_FREEDOM = 50  # Monte Carlo errors are estimates, good to about 10%
# A run is allowed at most the error that this many effective draws would have, so that noise cannot excuse it.
LEAST_ESS = 200
# What an error must name, where Stan cannot sample the program either. Read the message too: words prove little.
CAUSES = {"collapse": r"\blabel", "mixture5": r"\blabel"}
OTHER_CAUSES = r"\bmodes\b|multimodal|funnel|divergen|ridge|identif"


class Verdict(NamedTuple):
    word: str  # right, wrong, refused, crashed, timed out or no reference
    detail: str = ""


def limit(comparisons: int) -> float:
    """The largest discrepancy that chance explains, by Bonferroni's bound."""
    return float(stats.t.isf(FALSE_ALARMS / 2 / comparisons, DEGREES_OF_FREEDOM))


def spread_of_squares(moments: Moments) -> float:
    """What the error of an sd is proportional to, at a given effective sample size."""
    return moments.sd * math.sqrt(max(moments.kurtosis - 1, 0))


def discrepancies(found: dict[str, Moments], expected: dict[str, Moments]) -> dict[str, float]:
    """Found minus expected, for every mean and sd, in combined Monte Carlo errors. Infinite where none was found."""
    result = {}
    for label, theirs in expected.items():
        ours = Moments(*found.get(label, [math.nan] * 5))
        # A run that by chance has no draw far out in a heavy tail understates both its sd and the error of that.
        tails = max(1.0, spread_of_squares(theirs) / spread_of_squares(ours)) if spread_of_squares(ours) else 1.0
        most = theirs.sd / theirs.mcse_mean / math.sqrt(LEAST_ESS)  # of our error, as a multiple of the reference's
        for statistic, value, error, target, target_error in [
            ("mean", ours.mean, ours.mcse_mean, theirs.mean, theirs.mcse_mean),
            ("sd", ours.sd, tails * ours.mcse_sd, theirs.sd, theirs.mcse_sd),
        ]:
            z = (value - target) / math.hypot(min(error, most * target_error), target_error)
            result[f"{statistic} of {label}"] = math.inf if math.isnan(z) else z
    return result


def judge(record: dict, reference: Reference) -> Verdict:
    outcome, message = record["outcome"], record.get("message", "")
    if outcome != "returned":
        named = re.search(CAUSES.get(record["model"], OTHER_CAUSES), message, re.IGNORECASE)
        return Verdict("right" if outcome == "refused" and reference.stan_fails and named else outcome, message)
    if not reference.moments:
        return Verdict("no reference")
    found = discrepancies(record["moments"], reference.moments)
    worst, allowed = max(found, key=lambda label: abs(found[label])), limit(len(found))
    detail = f"{worst} is {found[worst]:+.1f} errors off, of {allowed:.1f} allowed"
    return Verdict("right" if abs(found[worst]) <= allowed else "wrong", detail)
