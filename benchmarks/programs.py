"""The examples and the manual's pages as programs, and the results that each must print."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = r"(-?\d+\.?\d*)"


def source(path: Path) -> str:
    """A script's code, or a page's Python blocks joined."""
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".py" else "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M))


PROGRAMS = {path.name: path for path in EXAMPLES + PAGES if source(path)}


def mean(value: float, sd: float) -> tuple[float, float]:
    """A mean, and its Monte Carlo error at 2,000 effective draws."""
    return value, sd / 2000**0.5


def chance(value: float) -> tuple[float, float]:
    return mean(value, (value * (1 - value)) ** 0.5)


# Patterns in each program's output, in which # is a number, and the value and error of each such number.
ANSWERS = {
    "coin.py": {
        "Uniform prior.* is #": [mean(4 / 14, 0.117)],
        "fair prior.* is #": [mean(8 / 22, 0.100)],
        "Jeffreys prior.* is #": [mean(3.5 / 13, 0.119)],
    },
    "horse_kicks.py": {"# deaths a corps-year": [mean(0.6125, 0.0553)], "Check passed": []},
    "normal_mean_variance.py": {
        # A quantile's sd is sqrt(p (1 - p)) over the density there.
        "Equal-tail interval of the variance: # to #": [mean(0.3825, 0.34), mean(2.4823, 4.0)],
        "Check passed": [],
    },
    "nonlinear_fit.py": {"saturates at #": [mean(238.94, 4)]},
    "from_emcee.py": {r"^m +#": [(2, 0.025)]},
    "two_modes.py": {
        "x is positive: #": [chance(0.6605)],
        "does not: # to # and # to #": [(end, 0.01) for end in (-3.112, -2.877, 2.843, 3.146)],
    },
    "improper_posterior.py": {"flat prior is refused: .*slope": [], "mean slope is #": [mean(2.6459, 1.4927)]},
    "change_point.py": {"1899 was the first low year: #": [chance(0.7597)]},
    "epidemic_ode.py": {r"^R0 +#": [mean(3.266, 0.282)]},
    "hierarchical.py": {r"horsebean: raw mean 160, pooled #": [(167.2, 0.5)]},
    "three_observations.py": {
        "wide prior the mean is #.*conflict: False": [mean(7.7 / 3.01, 0.576)],
        "narrow prior the mean is #.*conflict: True": [mean(7.7 / 7, 0.378)],
    },
    "change_of_parameter.py": {
        "Flat prior on the rate: the rate is #": [mean(0.7, 0.265)],
        "Flat prior on the mean: the rate is #": [mean(0.5, 0.224)],
        "Jeffreys prior on the rate: the rate is #": [mean(0.6, 0.245)],
        "Jeffreys prior on the mean: the rate is #": [mean(0.6, 0.245)],
    },
    "rival_models.py": {  # by a sum over a grid
        "constant scatter, the log evidence is #": [(-211.713, 0.0125)],
        "growing scatter, the log evidence is #": [(-208.423, 0.0125)],
    },
    "varying_slopes.py": {  # by importance sampling, with the normal parameters integrated out
        r"^mu\[elasticity\] +#": [(0.856, 0.0035)],
        "a new firm invests": [],
    },
    "capture_recapture.py": {  # by importance sampling, with a sum over the size of the population
        "bold one is caught with chance # a night, and a shy one #": [mean(0.1663, 0.045), mean(0.0363, 0.02)],
        "is bold with chance #": [chance(0.1259)],
    },
    "ordinal_regression.py": {"to the right adds #": [mean(0.9732, 0.0514)]},  # by importance sampling
    "expensive_likelihood.py": {  # by a sum over a grid, with errors at 400 effective draws
        r"^H₀ \[km s⁻¹ Mpc⁻¹\] +#": [(69.241, 0.927 / 20)],
        r"^Ω_m +#": [(0.3613, 0.0588 / 20)],
        r"^t₀ \[Gyr\] +#": [(12.969, 0.521 / 20)],
        "Evaluation: plain calls": [],
    },
    "README.md": {r"^a\[F\] +#": [mean(-2.7172, 0.157)], r"^b +#": [mean(0.0951, 0.080)]},  # by importance sampling
    "control-flow.md": {  # by a sum over a grid
        "gradient compiled by LLVM": [],
        r"^drift +#": [mean(0.9830, 0.018)],
        r"^noise +#": [mean(3.0091, 0.018)],
    },
    "odes.md": {"^a trace of the model": []},
    "compilation.md": {r"'rate': \D*#": [(2.2, 1e-4)]},
    "errors.md": {"(?i)not converge": []},
    "exact.md": {"Check passed": []},
    "from-dynesty-or-lmfit.md": {  # by a sum over a grid
        r"^τ \[s\] +#": [mean(2.4033, 0.152)],
        r"^log evidence +#": [(-3.435, 0.01)],
        r"^half_life +#": [mean(1.6659, 0.105)],
    },
    "from-emcee.md": {r"^m +#": [mean(1.9943, 0.0717)], r"^b +#": [mean(1.0143, 0.217)]},  # by least squares
    "from-pymc-or-stan.md": {r"^mu +#": [mean(4.4, 3.3)], "treated rate is #": [mean(1.755, 0.536)]},  # by quadrature
    "getting-started.md": {"does not fall off as b goes to inf": []},
    "jeffreys.md": {"^# #$": [(0.2571, 1e-4)] * 2},  # the median of Beta(3.5, 9.5)
    "labels.md": {r"^a\[Aitkin\] ": [], "^Becker county &": []},
    "latents.md": {"Occupied sites: #": [mean(6.379, 1.64)]},
    "long-runs.md": {r"^rate +#": [mean(2.4, 0.693)]},
    "propriety.md": {"does not fall off as b goes to inf": [], "than a float can show": []},
    "summaries.md": {r"^p +#": [mean(8 / 12, 0.131)]},
}


def wrong_answers(name: str, output: str, limit: float = 4.0) -> list[str]:
    """Each of the program's stated results that is missing from `output`, or more than `limit` errors off."""
    faults = []
    for pattern, expected in ANSWERS.get(name, {}).items():
        if not (match := re.search(pattern.replace("#", NUMBER), output, re.MULTILINE)):
            faults.append(f"{pattern!r} was not printed")
            continue
        for found, (value, error) in zip(match.groups(), expected, strict=True):
            if not abs(float(found) - value) <= limit * error:
                faults.append(f"{pattern!r} gave {found}, not {value:.5g} ± {error:.2g}")
    return faults
