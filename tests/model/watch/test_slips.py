"""Spellings of slips that must be named, and of sound functions like them that must pass."""

import math
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import log, newaxis
from scipy import linalg, special, stats
from scipy.integrate import odeint, quad
from scipy.spatial.distance import cdist
from scipy.stats import norm

from mcmc_infer.model.functions import UserFunction
from mcmc_infer.model.watch.skipped import failed_terms
from mcmc_infer.model.watch.watching import Watch

N = 12
rng = np.random.default_rng(0)
x = np.linspace(0.1, 1, N)
y = 1 + 2 * x + rng.normal(0, 0.3, N)
counts, heads = rng.poisson(3, N) * (np.arange(N) > 1), np.arange(N) % 2
X, Y, COUNTS, HEADS = (vector.reshape(-1, 1).copy() for vector in (x, y, counts, heads))
errors, design, both = np.full(N, 0.3), np.c_[np.ones(N), x], np.c_[x, y]
table, nested = rng.poisson(4, (N, N)), rng.poisson(4, (N, N)).tolist()
precision, nodes = np.eye(N) + 0.1, np.linspace(-2, 2, N)
frame = pd.DataFrame({"x": x, "y": y, "n": counts, "group": np.arange(N) % 3})
holder, by_name, in_a_list, as_lists = SimpleNamespace(y=Y), {"y": Y}, [x, Y], Y.tolist()
sx, sy, sn = frame["x"], frame["y"], frame["n"]
shifted, apart = pd.Series(x, index=np.arange(N) + 4), pd.Series(x, index=np.arange(N) + 100)
gappy_y, gappy_x = sy.where(np.arange(N) != 3), sx.where(np.arange(N) != 7)
holes, masked = gappy_y.to_numpy(), np.ma.masked_invalid(gappy_y.to_numpy())
ax, ay = (xr.DataArray(vector, coords={"t": np.arange(N)}) for vector in (x, y))
later = ax.assign_coords(t=np.arange(N) + 4)
renumbered, two_shorter = gappy_y.dropna().reset_index(drop=True), sy[sy.index % 5 != 1]
by_year = sx.set_axis(np.arange(N) + 1990)
early_years = by_year.iloc[:8]


def chi2(residuals):
    return -0.5 * np.sum(residuals**2)


@dataclass(frozen=True, slots=True)
class Line:
    y: np.ndarray

    def residuals(self, a, b):
        return self.y - a - b * x

    def __call__(self, a, b):
        return chi2(self.residuals(a, b))

    @property
    def column(self):
        return self.y.reshape(-1, 1)


class Steeper(Line):
    def residuals(self, a, b):
        return super().residuals(a, 2 * b)


class Pair(NamedTuple):
    x: np.ndarray
    y: np.ndarray


pair, line, flat_line = Pair(x, Y), Line(Y), Line(y)


def closing_over(stored):
    return lambda a, b: chi2(stored - a - b * x)


def with_its_own_import(a, b):
    from scipy.stats import t

    return t.logpdf(Y, 4, a + b * x).sum()


def in_place(a, b):
    residuals = Y - (a + b * x)
    residuals /= errors
    residuals **= 2
    return -residuals.sum()


def process(a, b, kernel, residuals):
    factor = linalg.cho_factor(kernel + 0.1 * np.eye(N))
    return -0.5 * np.sum(residuals * linalg.cho_solve(factor, residuals)) - np.log(np.diag(factor[0])).sum()


def two_way(a, b):
    rate = np.exp(a * X) * (b + y)
    return np.sum(table * np.log(rate)) - np.sum(rate)


def kept_in_a_list(a, b, kept=[]):  # noqa: B006
    kept.append(y[:, None])
    return chi2(kept.pop() - b * x)


COLUMNS = {
    "global": lambda a, b: (-0.5 * (Y - a - b * x) ** 2).sum(),
    "closure": closing_over(Y),
    "default": lambda a, b, stored=Y: chi2(stored - b * x),
    "partial": partial(lambda a, b, stored: chi2(stored - b * x), stored=Y),
    "predictor": lambda a, b: chi2(y - a - b * X),
    "errors": lambda a, b: chi2((y - a - b * x) / (0.1 + X)),
    "attribute": lambda a, b: chi2(holder.y - b * x),
    "dict": lambda a, b: chi2(by_name["y"] - b * x),
    "list": lambda a, b: chi2(in_a_list[1] - b * in_a_list[0]),
    "nested lists": lambda a, b: chi2(np.array(as_lists) - b * x),
    "named tuple": lambda a, b: chi2(pair.y - b * pair.x),
    "callable object": line,
    "method": line.__call__,
    "subclass": Steeper(Y),
    "frame values": lambda a, b: chi2(frame[["y"]].values - b * frame["x"].values),
    "frame to_numpy": lambda a, b: chi2(frame.iloc[:, 1:2].to_numpy() - b * x),
    "slice of a table": lambda a, b: chi2(both[:, 1:] - b * both[:, 0]),
    "design matrix": lambda a, b: chi2(Y - design @ np.array([a, b])),
    "column of coefficients": lambda a, b: chi2(y - design @ np.array([[a], [b]])),
    "odeint": lambda a, b: chi2(y - odeint(lambda u, t: -b * u, a, x)),
    "long odeint": lambda a, b: chi2(y - odeint(lambda u, t: sum(np.sin(t) for _ in range(900)) * b, a, x)),
    "before the parameters": lambda a, b: chi2(Y - x - a),
    "python numbers": lambda a, b: chi2(Y - float(a) - math.exp(b) * x),
    "asarray": lambda a, b: chi2(np.asarray(Y, dtype=float) - np.polyval([b, a], x)),
    "list of predictions": lambda a, b: chi2(Y - [a + b * one for one in x]),
    "logpdf": lambda a, b: stats.norm.logpdf(Y, a + b * x, 0.3).sum(),
    "logpdf by keyword": lambda a, b: np.sum(norm.logpdf(Y, loc=b * x, scale=errors)),
    "frozen": lambda a, b: stats.norm(a + b * x, 0.3).logpdf(Y).sum(),
    "frozen by keyword": lambda a, b: norm(loc=a + b * x).logpdf(Y).sum(),
    "new scipy": lambda a, b: stats.Normal(mu=a + b * x, sigma=1).logpdf(Y).sum(),
    "log of pdf": lambda a, b: log(norm.pdf(Y, b * x)).sum(),
    "product of pdf": lambda a, b: np.log(np.prod(norm.pdf(Y, b * x, 3))),
    "logpmf": lambda a, b: stats.poisson.logpmf(COUNTS, np.exp(b * x)).sum(),
    "own import": with_its_own_import,
    "poisson": lambda a, b: np.sum(COUNTS * b * x - np.exp(b * x) - special.gammaln(COUNTS + 1)),
    "logistic": lambda a, b: np.sum(np.log(np.where(HEADS, special.expit(b * x), special.expit(-b * x)))),
    "xlogy": lambda a, b: special.xlogy(COUNTS, np.exp(b * x)).sum(),
    "dot": lambda a, b: -np.dot(r := (Y - b * x).ravel(), r),
    "matmul": lambda a, b: -np.sum((r := Y - b * x).T @ r),
    "vdot": lambda a, b: -np.vdot(Y - b * x, Y - b * x),
    "einsum": lambda a, b: -np.einsum("ij,ij", r := Y - b * x, r),
    "norm": lambda a, b: -(np.linalg.norm(Y - b * x) ** 2),
    "precision": lambda a, b: -np.sum((r := Y - b * x) * (precision @ r)),
    "python's sum": lambda a, b: -sum((Y - b * x) ** 2),
    "python's sum twice": lambda a, b: -0.5 * sum(sum((Y - b * x) ** 2)),
    "axis by axis": lambda a, b: (-0.5 * ((Y - b * x) ** 2).sum(axis=0)).sum(),
    "mean": lambda a, b: -N * np.mean(abs(Y - b * x)),
    "nansum": lambda a, b: -np.nansum((Y - b * x) ** 2),
    "fsum": lambda a, b: -math.fsum(((Y - b * x) ** 2).flatten()),
    "log of the sum": lambda a, b: -N / 2 * math.log(np.square(Y - b * x).sum()),
    "flattened terms": lambda a, b: -((Y - b * x) ** 2).ravel(),
    "finite terms": lambda a, b: chi2((r := Y - b * x)[np.isfinite(r)]),
    "in place": in_place,
    "beside a process": lambda a, b: process(a, b, np.exp(-((X - X.T) ** 2)), Y - b * x),
    "with blobs": lambda a, b: (chi2(Y - b * x), a),
}
LABELS = {
    "overlap": lambda a, b: -((sy - a - b * shifted) ** 2).sum(),
    "np.sum": lambda a, b: chi2(sy - b * shifted),
    "mean": lambda a, b: -N * (sy - b * shifted).abs().mean(),
    "no overlap": lambda a, b: chi2(sy - b * apart) - a**2,
    "lag": lambda a, b: chi2(sy[1:] - b * sy[:-1]),
    "unequal lengths": lambda a, b: chi2(sy[:9] - b * shifted),
    "filtered and reset": lambda a, b: chi2(sy[sx > 0.3] - b * sx[sx > 0.3].reset_index(drop=True)),
    "method": lambda a, b: -sy.sub(b * shifted).pow(2).sum(),
    "ufunc": lambda a, b: chi2(np.subtract(sy, b * shifted)),
    "nansum of values": lambda a, b: -np.nansum((sy - b * shifted).to_numpy() ** 2),
    "columns": lambda a, b: -((frame[["y"]] - b * frame[["x"]]) ** 2).sum().sum(),
    "frame and series": lambda a, b: -((frame[["y"]] - b * sx) ** 2).sum().sum(),
    "xarray": lambda a, b: -((ay - b * later) ** 2).sum(),
    "renumbered": lambda a, b: chi2(renumbered - a - b * sx),
    "renumbered, on the right": lambda a, b: chi2(b * sx - renumbered),
    "renumbered inside": lambda a, b: chi2(gappy_y.dropna().reset_index(drop=True) - b * sx),
    "renumbered by dropna": lambda a, b: chi2(gappy_y.dropna(ignore_index=True) - b * sx),
    "renumbered, then selected": lambda a, b: chi2(renumbered[renumbered > 2] - b * sx),
    "renumbered, then sorted": lambda a, b: chi2(renumbered.sort_values() - b * sx),
    "renumbered from 1": lambda a, b: chi2(renumbered.set_axis(range(1, N)) - b * sx.set_axis(range(1, N + 1))),
    "renumbered beside dropna": lambda a, b: chi2(renumbered - b * gappy_x.dropna()),
    "a new series": lambda a, b: chi2(pd.Series(y[y > 2]) - b * sx),
    "group means against rows": lambda a, b: chi2(sy - b * frame.groupby("group")["x"].mean()),
    "dropped, and shifted": lambda a, b: chi2(gappy_y.dropna() - b * shifted),
    "renumbered xarray": lambda a, b: -((ay[2:].assign_coords(t=np.arange(N - 2)) - b * ax) ** 2).sum(),
}
FAILED_TERMS = {
    "series": lambda a, b: (sn * np.log(a + b * sx) - (a + b * sx)).sum(),
    "np.sum": lambda a, b: np.sum(sn * log(a + b * sx)),
    "mean": lambda a, b: np.sqrt(a + b * sx).mean(),
    "power": lambda a, b: chi2(sy - (a + b * sx) ** 0.5),
    "array into series": lambda a, b: (sn * np.log(a + b * x)).sum(),
    "one number": lambda a, b: chi2(sy / b**0.5),
    "beside missing data": lambda a, b: chi2(gappy_y - np.log(a + b * sx)),
    "frame": lambda a, b: np.log(a + b * frame[["x", "y"]]).sum().sum(),
    "groups": lambda a, b: np.log(a + b * sx).groupby(frame["group"]).sum().sum(),
    "logpmf": lambda a, b: pd.Series(stats.poisson.logpmf(sn, a + b * sx)).sum(),
    "nansum": lambda a, b: np.nansum(counts * np.log(a + b * x)),
    "nansum of logpdf": lambda a, b: np.nansum(norm.logpdf(holes, 0, a + b * x)),
    "xarray": lambda a, b: np.log(a + b * ax).sum(),
    "masked": lambda a, b: np.ma.log(a + b * x).sum(),
    "masked data": lambda a, b: np.sum(np.log(a + b * masked / 4)),
}
SOUND = {
    "rows": lambda a, b: chi2(y - a - b * x),
    "columns": lambda a, b: chi2(Y - a - b * X),
    "ravel": lambda a, b: chi2(Y.ravel() - b * x),
    "first column": lambda a, b: chi2(Y[:, 0] - b * x),
    "squeeze": lambda a, b: norm.logpdf(np.squeeze(Y), b * x).sum(),
    "product": lambda a, b: chi2(y - X @ np.array([b])),
    "None": lambda a, b: chi2(y[:, None] - b * x),
    "None, then arithmetic": lambda a, b: chi2(np.log(2 * y[..., None] + 9) - b * x),
    "newaxis": lambda a, b: chi2(y[:, np.newaxis] - b * x) + chi2(y[:, newaxis] - x),
    "new row": lambda a, b: chi2(Y - b * x[None, :]),
    "reshape": lambda a, b: chi2(y.reshape(-1, 1) - b * x) + chi2(np.reshape(Y, (N, 1)) - x),
    "expand_dims": lambda a, b: chi2(np.expand_dims(y, 1) - b * x),
    "keepdims": lambda a, b: chi2(both.sum(axis=1, keepdims=True) - b * x),
    "atleast_2d": lambda a, b: chi2(np.atleast_2d(y).T - b * x),
    "c_": lambda a, b: chi2(np.c_[y] - b * x),
    "transposed list": lambda a, b: chi2(np.array([y]).T - b * x),
    "property": lambda a, b: chi2(flat_line.column - b * x),
    "from a frame": lambda a, b: chi2(frame["y"].values[:, None] - b * x),
    "kept in a list": kept_in_a_list,
    "deliberate logpdf": lambda a, b: norm.logpdf(y[:, None], b * x).sum(),
    "outer": lambda a, b: chi2(np.outer(Y, b * x)) + chi2(np.subtract.outer(y, x)) + chi2(Y @ X.T),
    "distances": lambda a, b: -b * np.abs(X - X.T).sum(),
    "distances to a row": lambda a, b: -b * np.abs(X - x).sum(),
    "scaled distances": lambda a, b: chi2((X - a) / b - X[:, 0]),
    "cdist": lambda a, b: -b * cdist(X, Y).sum(),
    "process": lambda a, b: process(a, b, np.exp(-((X - X.ravel()) ** 2) / b**2), y - a),
    "process of columns": lambda a, b: process(a, b, np.exp(-np.abs(X - X.T)), Y - b * X),
    "multivariate": lambda a, b: stats.multivariate_normal.logpdf(y, b * x, np.exp(-np.abs(X - x))),
    "mixture": lambda a, b: np.log(norm.pdf(Y, np.array([a, b])).sum(axis=1)).sum(),
    "mixture of n": lambda a, b: np.log(norm.pdf(Y, b * nodes).mean(axis=1)).sum(),
    "mixture by product": lambda a, b: np.log(np.exp(-((Y - b * nodes) ** 2)) @ errors).sum(),
    "logsumexp": lambda a, b: special.logsumexp(-((Y - b * nodes) ** 2), axis=1).sum(),
    "nearest": lambda a, b: -np.min((Y - b * nodes) ** 2, axis=1).sum(),
    "integral on a grid": lambda a, b: -np.log(np.sum(np.exp(-b * X**2 - nodes**2) * 0.01)),
    "smoother": lambda a, b: -(r := y - (1 / (1 + (X - nodes) ** 2)) @ (b * errors)) @ r,
    "convolved rate": lambda a, b: np.sum(counts * np.log(m := np.abs(X - b * nodes).sum(axis=1)) - m),
    "diagonal": lambda a, b: chi2(np.diag(Y - b * x)),
    "two-way table": lambda a, b: chi2(table - (a * X + b * y)),
    "two-way counts": two_way,
    "two-way logpmf": lambda a, b: stats.poisson.logpmf(table, np.exp(a * X + b * nodes)).sum(),
    "two-way lists": lambda a, b: chi2(nested - (a * X + b * y)),
    "two-way, flattened": lambda a, b: chi2(table.ravel() - (a * X + b * y).ravel()),
    "two-way, by cell": lambda a, b: chi2(counts - (a * X + b * y)[heads, counts]),
    "two-way table first": lambda a, b: chi2(table - a * X - b * y),
    "series": lambda a, b: chi2(sy - a - b * sx),
    "shuffled index": lambda a, b: chi2(sy - b * sx[::-1]),
    "by position": lambda a, b: chi2(sy - b * shifted.to_numpy()),
    "aligned": lambda a, b: chi2((pair := sy.align(shifted, join="inner"))[0] - b * pair[1]),
    "filled": lambda a, b: chi2(sy.sub(b * shifted, fill_value=0)),
    "dropped after pairing": lambda a, b: chi2((sy - b * shifted).dropna()),
    "both dropped": lambda a, b: chi2(gappy_y.dropna() - b * gappy_x.dropna()),
    "selection": lambda a, b: chi2(sy[sx > 0.5] - b * sx),
    "stored selection": lambda a, b: chi2(two_shorter - b * sx),
    "stored years": lambda a, b: chi2(early_years - b * by_year),
    "first rows": lambda a, b: chi2(sy[sx < 0.5] - a - b * sx) + chi2(sy.head(3) - b * sx),
    "first rows by position": lambda a, b: chi2(sy.iloc[:7] - b * sx) + chi2(frame.loc[:4, "y"] - b * sx),
    "first rows of a frame": lambda a, b: chi2(frame.query("x < 0.5")["y"] - b * sx),
    "first rows of xarray": lambda a, b: -((ay[:7] - b * ax) ** 2).sum(),
    "last rows dropped": lambda a, b: chi2(sy.shift(-2).dropna() - b * sx),
    "dropped, and selected": lambda a, b: chi2(gappy_y.dropna() - b * sx[sx > 0.2]),
    "selected by index": lambda a, b: chi2(renumbered - b * sx[renumbered.index]),
    "shift": lambda a, b: chi2(sy - b * sy.shift(1)) + chi2(sy.diff() - a),
    "rolling": lambda a, b: chi2((sy - b * sx).rolling(3).mean()),
    "missing data": lambda a, b: chi2(gappy_y - b * gappy_x),
    "missing in nansum": lambda a, b: np.nansum(norm.logpdf(holes, b * x)),
    "masked data": lambda a, b: chi2(masked - b * x),
    "missing in a list": lambda a, b: np.nansum(norm.logpdf([1.0, np.nan, *x[2:]], b * x)),
    "nullable": lambda a, b: chi2(gappy_y.astype("Float64") - b * sx),
    "failed where missing": lambda a, b: chi2(gappy_y - np.log(b**2 * np.where(np.isnan(holes), -1, x))),
    "log of negative data": lambda a, b: -np.nansum((np.log(y - 2) - b) ** 2),
    "zero log zero": lambda a, b: -(sn * np.log(sn / np.exp(b * sx))).sum(),
    "guarded log": lambda a, b: np.nansum(np.where(a + b * x > 0, np.log(a + b * x), -9) * holes),
    "clipped by where": lambda a, b: chi2((r := sy - b * sx).where(r.abs() < 2)),
    "not skipping": lambda a, b: np.log(a + b * sx).sum(skipna=False),
    "plain NaN": lambda a, b: np.log(a + b * x).sum(),
    "group means": lambda a, b: chi2(sy - b * frame.groupby("group")["x"].transform("mean")),
    "mapped effects": lambda a, b: chi2(sy - frame["group"].map(pd.Series([a, b, 0]))),
    "concatenated": lambda a, b: chi2(pd.concat([gappy_y - a, shifted - b])),
    "xarray": lambda a, b: -((ay - b * ax) ** 2).sum(),
    "xarray selection": lambda a, b: -((ay[2:] - b * ax) ** 2).sum(),
    "coupled rates": lambda a, b: odeint(lambda u, t: -b * u * np.tanh(np.sum(u[:, None] - x)), y, [0, 0.1]).sum(),
    "quadrature": lambda a, b: quad(lambda t: np.interp(t, x, y) * b, 0, 0.1)[0],
}


def inside(a):
    return 0 < float(a) < 5


def both_inside(a, b):
    return inside(a) and inside(b)


def as_in_emcee(check):
    def log_probability(a, b):
        lp = inside(a)
        return lp + chi2(y - b * x) if check(lp) else -np.inf

    return log_probability


def accumulated(a, b):
    total = 0
    for value in (a, b):
        total += inside(value)
    for one in np.tile(y, 2000):  # longer than is watched
        total -= abs(one - a) + x[0]
    return total


def squared_in_place(a, b):
    residuals = y - a
    residuals -= inside(b)
    residuals **= 2
    return -residuals.sum()


box = SimpleNamespace(prior=partial(both_inside, 1.0))
BOOLEAN_TERMS = {
    "first": lambda a, b: inside(a) - 0.5 * np.sum((y - b) ** 2),
    "last": lambda a, b: chi2(y - b) + inside(a),
    "false": lambda a, b: chi2(y - b) + inside(-a),
    "of two functions": lambda a, b: both_inside(b, a) + chi2(y - b),
    "two terms": lambda a, b: inside(a) + inside(b),
    "partial": lambda a, b: box.prior(a) + chi2(y - b),
    "NumPy's": lambda a, b: np.all(np.array([a, b]) < 5) + chi2(y - b),
    "a batch of one": lambda a, b: (np.atleast_1d(a) > 0) + chi2(y - b),
    "np.isfinite": as_in_emcee(np.isfinite),
    "math.isinf": as_in_emcee(lambda lp: not math.isinf(lp)),
    "compared with -inf": as_in_emcee(lambda lp: lp != -np.inf),
    "np.where": lambda a, b: np.where(np.isfinite(lp := inside(a)), lp + chi2(y - b), -np.inf),
    "float": lambda a, b: float(inside(a) + chi2(y - b)),
    "negated twice": lambda a, b: -(-chi2(y - b) - inside(a)),
    "sum of a list": lambda a, b: np.sum([inside(a), chi2(y - b)]),
    "sum of a generator": lambda a, b: sum(inside(one) for one in (a, b)) + chi2(y - b),
    "array of terms": lambda a, b: (inside(a) - (y - b) ** 2).sum(),
    "list of terms": lambda a, b: [inside(a), chi2(y - b)],
    "with blobs": lambda a, b: (inside(a) + chi2(y - b), a),
    "accumulated": accumulated,
}
SOUND |= {
    "boolean in if": lambda a, b: chi2(y - b) if inside(a) and not inside(-a) else -np.inf,
    "boolean tested, then added": as_in_emcee(bool),
    "boolean factor": lambda a, b: inside(a) * chi2(y - b) + (1.0 - inside(a)) * chi2(y),
    "boolean penalty": lambda a, b: chi2(y - b) - 1e9 * (1 - inside(a)),
    "boolean selects": lambda a, b: np.where(inside(a), chi2(y - b), -np.inf) + [-np.inf, 0][inside(a)],
    "boolean's log": lambda a, b: np.log(inside(a)) + chi2(y - b),
    "boolean in a mean": lambda a, b: chi2(y - b - inside(a)) + norm.logpdf(y, b + inside(a)).sum(),
    "boolean in place": squared_in_place,
    "boolean blob": lambda a, b: (chi2(y - b), inside(a)),
    "boolean made a number": lambda a, b: chi2(y - b) - float(inside(a)),
    "booleans counted": lambda a, b: (n := sum(inside(one) for one in y)) * np.log(a / n) + n,
    "booleans counted, then tested": lambda a, b: 0.0 if inside(-a) + inside(-9) == 0 else -np.inf,
}


def verdict(function):
    """What two watched calls find. At the second, a + b x is negative for some x."""
    user = UserFunction(function, "it", ["a", "b"])
    seen = [Watch(user, {"a": np.array([0.5]), "b": np.array([b])}) for b in (1.5, -0.8)]
    assert all(one.returned for one in seen)
    return seen[0].slip or seen[1].slip or (failed_terms([one.skipped for one in seen]) or (0, ""))[1]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_against_a_row_is_named(name):
    assert "column of shape (12, 1) is broadcast against a row of 12 (test_slips.py, line" in verdict(COLUMNS[name])


@pytest.mark.parametrize("name", LABELS)
def test_misaligned_labels_are_named(name):
    assert "paired by label (test_slips.py, line" in verdict(LABELS[name])


@pytest.mark.parametrize("name", BOOLEAN_TERMS)
def test_a_boolean_term_is_named(name):
    assert "a boolean (test_slips.py, line" in verdict(BOOLEAN_TERMS[name])


@pytest.mark.parametrize("name", FAILED_TERMS)
def test_skipped_failures_are_named(name):
    assert "arithmetic gives NaN (test_slips.py, line" in verdict(FAILED_TERMS[name])


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_function_passes(name):
    assert verdict(SOUND[name]) == ""
