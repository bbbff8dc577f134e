"""Check that each model is Stan's posterior: `python -m benchmarks.field.same_posterior FOLDER [MODEL ...]`.

At a few points, our log density plus the log Jacobian of the centring must be Stan's `log_prob` plus a constant.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.field.models import build
from benchmarks.field.sources import NAMES
from benchmarks.field.stan import Program, unchanged
from benchmarks.field.translation import from_stan

POINTS = 6
SECONDS = 120
TOLERANCE = 1e-6
SOLVER_TOLERANCE = {"sir": 1e-2, "soil": 1e-2}  # two ODE solvers agree only so far


def find_point(program: Program, seed: int) -> dict[str, np.ndarray]:
    """Where a short warm-up ends, also left in point.csv. It is made longer until rounding cannot hide a term."""
    for warmup in (6 * seed, 60 * seed, 600 * seed):
        arguments = f"sample num_warmup={warmup} num_samples=1 algorithm=hmc engine=nuts max_depth=3"
        point, _ = program.run(f"{arguments} random seed={seed}", "point", SECONDS, digits=18)
        if abs(point["lp__"][0]) < 1e6:
            break
    return point


def differences(name: str, work: Path) -> tuple[float, float]:
    """The range of Stan's log density over the points, and the range of ours minus Stan's."""
    program, model = unchanged(name, work), build(name)
    stan, ours = [], []
    for seed in range(1, POINTS + 1):
        point = find_point(program, seed)
        density, _ = program.run("log_prob constrained_params=point.csv jacobian=0", "density", SECONDS, digits=18)
        values, log_jacobian = from_stan(name, {key: value[0] for key, value in point.items()})
        stan.append(density["lp__"][0])
        ours.append(model.log_density(**values) + log_jacobian)
    return float(np.ptp(stan)), float(np.ptp(np.subtract(ours, stan)))


def report(name: str, spread: float, error: float) -> bool:
    """Print and return whether two densities are the same."""
    same = error < SOLVER_TOLERANCE.get(name, TOLERANCE) < spread
    print(f"{name}: {'same' if same else 'DIFFERENT'}, to {error:.1e} over a range of {spread:.3g}", flush=True)
    return same


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    options = parser.parse_args()
    verdicts = [report(name, *differences(name, options.folder)) for name in options.models or NAMES]
    raise SystemExit(not all(verdicts))
