"""The distinct peaks that climbs have found."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.climb import Objective, climb, widen
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.necks import PAST_THE_MASS, climb_by_mass, find_neck
from mcmc_infer.optimize.newton import Effort
from mcmc_infer.target.target import Target

NEGLIGIBLE = 15.0  # log units of mass below the heaviest mode
UNRESOLVED = 1e15  # log units below it, where rounding makes a peak of any point
MOST_MODES = 100
LINE_STOPS = np.array([0.05, 0.2, 0.38, 0.5, 0.7, 0.95])


class PeakFinder:
    """Climbs from given starts, and keeps one `Mode` for each distinct local maximum."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.peaks: list[Mode] = []  # heaviest first
        self.neck: Mode | None = None  # of a funnel, once a climb has run down one
        self.climbs = 0

    @property
    def objective(self) -> Objective:
        return Objective(self.target)

    @property
    def modes(self) -> list[Mode]:
        floor = self.peaks[0].log_mass - NEGLIGIBLE
        return [peak for peak in self.peaks[:MOST_MODES] if peak.log_mass >= floor]

    def share_of(self, peaks: list[Mode]) -> float:
        """Their share of the mass under all the peaks, by Laplace's estimates."""
        masses = [sum(np.exp(peak.log_mass - self.peaks[0].log_mass) for peak in part) for part in (peaks, self.peaks)]
        return float(masses[0] / masses[1])

    def climb_from(self, points: Array, like: list[Mode], floor: float = -np.inf, copies: bool = False) -> None:
        """Climb from the points above `floor`, with the covariance factors of the peaks that they are `like`."""
        starts = zip(points, self.objective(points), like, strict=True)
        self.climb([Mode(point, value, peak.cov_factor) for point, value, peak in starts if value > floor], copies)

    def climb(self, starts: list[Mode], copies: bool = False) -> None:
        """Climb from each start, and keep the maxima that are new. `copies` admits the periodic copies of a peak."""
        known = _KnownPeaks(self.peaks[:MOST_MODES])
        rival = self.peaks[0].log_density if self.peaks else -np.inf
        self.climbs += len(starts)
        if self.neck is None:
            maxima = climb(self.objective, starts, Effort(arrived=known.contains, rival=rival))
            maxima = maxima if copies else self._fold(maxima)
            self.neck = find_neck(self.objective, starts, [None if known.contains(*top[:2]) else top for top in maxima])
        if self.neck is not None:
            self._admit_by_mass(climb_by_mass(self.objective, starts))
            return
        for top in sorted(maxima, key=lambda top: -top.log_density):
            if known.contains(top.point, top.log_density) or top.log_density < rival - UNRESOLVED:
                continue
            duplicate = self._joined_peak(top)
            if duplicate is None and self.peaks and top.log_density > self.peaks[0].log_density - NEGLIGIBLE:
                # Along a narrow curved ridge each step gains so little that a climb stops far from the maximum.
                (top,) = climb(self.objective, [top], Effort(1e-6, 1e-3, arrived=known.contains))
                if known.contains(top.point, top.log_density):
                    continue
                duplicate = self._joined_peak(top)
            if duplicate is None or top.log_density > self.peaks[duplicate].log_density + 0.5:
                if duplicate is not None:
                    del self.peaks[duplicate]
                self.peaks += widen(self.objective, [top])
                self.peaks.sort(key=lambda peak: -peak.log_mass)
                known = _KnownPeaks(self.peaks[:MOST_MODES])

    def _fold(self, maxima: list[Mode]) -> list[Mode]:
        """The maxima, with each fainter copy along a periodic parameter's axis swapped for its original."""
        target = self.target
        periodic = np.array([coordinate.support.periodic for coordinate in target.space.coordinates])
        if not (periodic.any() and maxima):
            return maxima
        points = np.array([top.point for top in maxima])
        folded = np.where(periodic, target.unconstrain(target.constrain(points)), points)
        starts = [
            Mode(point, value, top.cov_factor)
            for point, value, top in zip(folded, self.objective(folded), maxima, strict=True)
        ]
        return climb(self.objective, starts)

    def _admit_by_mass(self, maxima: list[Mode]) -> None:
        """Keep the new ones. They are typical points, so a line between two of one mode may dip as its draws do."""
        for top in sorted(maxima, key=lambda top: -top.log_mass):
            duplicate = self._joined_peak(top, depth=1 + self.target.dimension / 2)
            if duplicate is None and not (self.peaks and top.log_mass < self.peaks[0].log_mass - PAST_THE_MASS):
                self.peaks.append(top)
            elif duplicate is not None and top.log_mass > self.peaks[duplicate].log_mass + 3:
                self.peaks[duplicate] = top
            self.peaks.sort(key=lambda peak: -peak.log_mass)

    def _joined_peak(self, top: Mode, depth: float = 0.3) -> int | None:
        """The index of the nearest known peak, if the line to it crosses no valley: a climb may stall short of it."""
        if not self.peaks:
            return None
        offsets = np.array([peak.point for peak in self.peaks]) - top.point
        index = int(np.nan_to_num(np.square(offsets / top.widths).sum(axis=1), nan=np.inf).argmin())
        line = self.objective(top.point + LINE_STOPS[:, None] * offsets[index])
        return index if line.min() > min(top.log_density, self.peaks[index].log_density) - depth else None


class _KnownPeaks:
    """The regions where the normal approximation of a known peak holds. A climb that enters one can stop."""

    def __init__(self, peaks: list[Mode]) -> None:
        self.peaks = peaks

    def contains(self, point: Array, value: float) -> bool:
        depth = len(point) + 3.0
        return any(
            -depth < value - peak.log_density < 0.5
            and (np.abs(point - peak.point) < 2.0 * peak.widths).all()
            and abs(np.square(peak.standardise(point)).sum() / 2 + value - peak.log_density) < 1.0
            for peak in self.peaks
        )
