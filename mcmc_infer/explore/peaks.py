"""The distinct peaks that climbs have found."""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.climb import FEW_FLOATS, Objective, climb, measure_rounding, widen
from mcmc_infer.optimize.lockstep import run
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort
from mcmc_infer.optimize.variational import climb_to_mass
from mcmc_infer.target.target import Target

NEGLIGIBLE = 15.0  # log units of mass below the heaviest mode
UNRESOLVED = 1e15  # log units below it, where rounding makes a peak of any point
MOST_MODES = 500
LINE = np.linspace(0, 1, 9)[1:-1] ** 1.2  # uneven, so that evenly spaced peaks cannot hide their valleys
PATIENT = Effort(1e-6, 1e-3)
HASTY = Effort(slack=100.0)  # most later climbs end on a known peak, and the others are climbed again


class PeakFinder:
    """Climbs from given starts, and keeps one `Mode` for each distinct local maximum."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.peaks: list[Mode] = []  # heaviest first
        self.by_mass = False  # whether climbs maximise the ELBO, because the density's own peak misleads
        self.noise = 0.0  # the standard deviation of any jitter in the log density
        self.climbs = 0

    @property
    def objective(self) -> Objective:
        return Objective(self.target)

    @property
    def modes(self) -> list[Mode]:
        floor = self.peaks[0].log_mass - NEGLIGIBLE
        return [peak for peak in self.peaks[:MOST_MODES] if peak.log_mass >= floor]

    @property
    def valley(self) -> float:
        """The least dip that separates two peaks. A line through a typical set may dip as its draws do."""
        return 0.5 + 5 * self.noise + self.by_mass * self.target.dimension / 2

    def climb_from(self, points: Array, like: list[Mode], floor: float = -np.inf, copies: bool = False) -> None:
        """Climb from the points above `floor`, with the covariance factors of the peaks that they are `like`."""
        starts = zip(points, self.objective(points), like, strict=True)
        self.climb([Mode(point, value, peak.cov_factor) for point, value, peak in starts if value > floor], copies)

    def climb(self, starts: list[Mode], copies: bool = False, reach: Array | None = None) -> None:
        """Climb from each start, and keep the maxima that are new. `copies` admits the periodic copies of a peak."""
        if not starts:
            return
        objective, known = self.objective, KnownPeaks(self.peaks, self.valley)
        best = self.peaks[0].log_density if self.peaks else -np.inf
        effort = (HASTY if self.peaks else Effort())._replace(arrived=known.contains, noise=self.noise, reach=reach)
        self.climbs += len(starts)
        maxima = climb_to_mass(objective, starts) if self.by_mass else climb(objective, starts, effort)
        for top in sorted(maxima if copies else self._fold(maxima), key=lambda top: -top.log_density):
            if not top.log_density > best - UNRESOLVED or known.contains(top.point, top.log_density):
                continue
            if self.peaks and not self.by_mass:  # where huge terms cancel, rounding errors make spikes
                jitter = run(measure_rounding(top.point, top.log_density, self.target.integer), objective)
                if jitter > 1 + self.valley:
                    continue
            duplicate = self._joined_peak(top)
            if duplicate is None and not self.by_mass and self.peaks and top.log_density > best - NEGLIGIBLE:
                # Along a narrow curved ridge each step gains so little that a climb stops far from the maximum.
                (top,) = climb(objective, [top], PATIENT._replace(arrived=known.contains, noise=self.noise))
                duplicate = self._joined_peak(top)
            if duplicate is None or self._outdoes(top, self.peaks[duplicate]):
                if duplicate is not None:
                    del self.peaks[duplicate]
                (top,) = [top] if self.by_mass else widen(objective, [top], self.noise)
                if not self.peaks or _is_resolved(top) or not _is_resolved(self.peaks[0]):
                    self.peaks.append(top)
        self.peaks.sort(key=lambda peak: -peak.log_mass)

    def _outdoes(self, top: Mode, known: Mode) -> bool:
        """Whether a climb has done better than an earlier one, by the measure that both maximised."""
        return top.log_mass > known.log_mass if self.by_mass else top.log_density > known.log_density + self.valley

    def _fold(self, maxima: list[Mode]) -> list[Mode]:
        """The maxima, with each fainter copy along a periodic parameter's axis swapped for its original."""
        target = self.target
        periodic = np.array([coordinate.support.periodic for coordinate in target.space.coordinates])
        if self.by_mass or not (periodic.any() and maxima):
            return maxima
        points = np.array([top.point for top in maxima])
        folded = np.where(periodic, target.unconstrain(target.constrain(points)), points)
        starts = map(Mode, folded, self.objective(folded), [top.cov_factor for top in maxima])
        return climb(self.objective, list(starts), Effort(noise=self.noise))

    def _joined_peak(self, top: Mode) -> int | None:
        """The index of the nearest known peak, if the line to it crosses no valley: a climb may stall short of it."""
        if not self.peaks:
            return None
        offsets = np.array([peak.point for peak in self.peaks]) - top.point
        index = int(np.nan_to_num(np.square(offsets / top.widths).sum(axis=1), nan=np.inf).argmin())
        line = self.objective(top.point + LINE[:, None] * offsets[index])
        return index if line.min() > min(top.log_density, self.peaks[index].log_density) - self.valley else None


def _is_resolved(peak: Mode) -> bool:
    """Whether it is wider than a few floats, as a spike of rounding error is not."""
    return bool((peak.widths > FEW_FLOATS * np.abs(peak.point)).all())


class KnownPeaks:
    """The normal approximations at the peaks found so far."""

    def __init__(self, peaks: Sequence[Mode], tolerance: float) -> None:
        self.peaks, self.tolerance = peaks[:MOST_MODES], tolerance
        self.points = np.array([peak.point for peak in self.peaks])
        self.heights = np.array([peak.log_density for peak in self.peaks])
        self.whiteners = np.array([peak.whitener for peak in self.peaks])

    def falls(self, points: Array) -> Array:
        """The `(k, n)` falls in log density that each approximation expects at the points."""
        offsets, whiteners = points.T - self.points[:, :, None], self.whiteners
        white = offsets * whiteners[:, :, None] if whiteners.ndim == 2 else whiteners @ offsets
        return np.nan_to_num(np.einsum("kdn,kdn->kn", white, white) / 2, nan=np.inf)

    def contains(self, point: Array, value: float) -> bool:
        """Whether the point is near a peak, and no higher than that peak explains. A climb that gets there can stop."""
        if not self.peaks:
            return False
        expected = self.falls(point[None])[:, 0]
        explained = self.heights - value > (1 - 1 / 4) * expected - self.tolerance
        return bool((explained & (expected < 2 * len(point) + 2) & (self.heights - value < 4 * (1 + len(point)))).any())
