"""Calls that a trace follows through stand-ins. Each is a function's body: `x` has 6 elements, and `p` is positive."""

import cmath
import functools
import math
import re

import numpy as np
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, spatial, stats

import mcmc_infer as mi
from mcmc_infer.compiler.hooks import STAND_IN
from mcmc_infer.compiler.recording import record
from mcmc_infer.distributions import scipy_calls  # noqa: F401  (it registers)
from tests.compiler.spellings import GRID, NAMES, X, Y


def cubic(t, a):
    return t**3 + t - a


class Cubic:
    def __init__(self, a):
        self.a = a

    def __call__(self, t):
        return cubic(t, self.a)


KNOTS = np.array([-1.5, -0.9, -0.2, 0.3, 1.0, 1.6])
SCOPE = NAMES | {module.__name__.rpartition(".")[2]: module for module in (cmath, math, fft, integrate, interpolate)}
SCOPE |= {"linalg": linalg, "ndimage": ndimage, "signal": signal, "sparse": sparse, "stats": stats, "mi": mi}
SCOPE |= {
    "ip": interpolate,
    "op": optimize,
    "cubic": cubic,
    "Cubic": Cubic,
    "distance": spatial.distance,
    "functools": functools,
    "quad": integrate.quad,
    "KNOTS": KNOTS,
    "VALUES": Y[:6],
    "COUNTS": np.array([0, 3, 1, 7, 2, 5]),
    "__name__": "model",
}
SCOPE |= {"SPARSE": sparse.csr_array(X[:9] * (X[:9] > 0.3)), "Z": GRID + 1j * Y[:6]}

CALLS = {
    "special": """
        sp.logsumexp(x); sp.logsumexp(m, axis=1, keepdims=True); sp.logsumexp([x, p], axis=0, b=[[0.9], [0.1]])
        sp.logsumexp(x, b=p * (GRID > 0)); sp.logsumexp(x[0]); sp.logsumexp([x[0], -np.inf, 2]); sp.softmax(m, axis=0)
        sp.softmax(x); sp.log_softmax(m, 1); sp.factorial(p); sp.comb(p + 3, 2); sp.logsumexp(x[0] * SERIES)
        sp.spherical_jn(2, p) + sp.polygamma(1, p)
    """,
    "stats": """
        stats.norm.logpdf(GRID, x, p[0]); stats.t(df=p[0], loc=x).logpdf(0.3); stats.norm(1, 2).cdf(x); stats.norm.sf(x)
        stats.poisson.pmf(COUNTS, p); stats.binom(9, sp.expit(x)).logpmf(COUNTS); stats.poisson.logsf(COUNTS, p[0])
        stats.beta.pdf(x, 2, p + 1, -2, 4); stats.truncnorm.logpdf(p, -x[0] / p[1], np.inf, x[0], p[1])
        stats.gamma.logcdf(p, p[0], scale=2); stats.expon.ppf(sp.expit(x)); stats.t.logpdf(x, np.inf)
        stats.lognorm.pdf(GRID, p[0], x[1], 2); stats.genpareto(x[0] / 9, scale=p[1]).logsf(p); stats.skewnorm.pdf(x, p)
        stats.norm.logpdf(SERIES, x[0]); stats.rv_histogram(([1, 3], [-9, 0, 9])).cdf(x); stats.norm.logpdf([x[0], 1])
        stats.multivariate_normal.logpdf(m, x[:3], k); stats.multivariate_normal(cov=k).pdf(X[:4, :3])
        stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]).logpdf(x[:2]); stats.multivariate_normal.logpdf(x, 1, p[0])
        stats.multivariate_normal.logpdf(GRID, x, p); stats.dirichlet.logpdf(p / p.sum(), p[::-1])
        stats.multinomial.logpmf(COUNTS, 18, sp.softmax(x)); stats.dirichlet([1, 2, 3]).pdf(sp.softmax(x[:3]))
        mi.Normal(x, p).log_density(GRID); mi.Gamma(2, rate=3).log_cdf(p)
        mi.StudentT(3, x[0], 1, lower=-9).log_sf(GRID)
        stats.multivariate_t.logpdf(m, x[3:], k, p[0]); stats.multivariate_t([0, 1], df=3).pdf(x[:2])
        stats.norm.logpdf(x=GRID, loc=x) + stats.poisson(p).logpmf(k=COUNTS)
        mi.Normal(p[0], 2).log_density(p[x > 0]).sum()
    """,
    "linalg": """
        linalg.cholesky(k); linalg.cholesky(wide(x, 9), lower=True); linalg.cho_solve(linalg.cho_factor(k), m.T)
        linalg.cho_solve(linalg.cho_factor(wide(x, 30), True, check_finite=False), Y[:30]); linalg.inv(k); linalg.det(k)
        linalg.solve_triangular(k + x[:3], x[3:]); linalg.solve_triangular(k + x[:3], m.T, "T", True); linalg.norm(x)
        linalg.solve_triangular(X[:6] + 3 * np.eye(6), x, lower=True)
        linalg.solve(k + x[:3] / 9, x[3:], assume_a="pos"); linalg.solve(k + x[:3], p[3:], assume_a="sym")
        linalg.solve(k + x[:3], m.T); linalg.eigvalsh(k + x[:3]); linalg.eigh(k, lower=False)[1] ** 2
        linalg.expm(np.outer(x[:3], p[3:])); linalg.expm(-90 * k); linalg.expm(0 * k); linalg.block_diag(k, m, 2)
        linalg.toeplitz(x); linalg.circulant(x[:3]); np.cross(m, p[:3]); np.block([[k, m.T], [m, np.eye(2)]])
        k[np.triu_indices_from(k)]; np.meshgrid(x, GRID[:2])[0]; SPARSE @ x; SPARSE.T.dot(np.outer(Y[:9], x))
        linalg.solve_discrete_lyapunov(np.tanh(k + x[:3]) / 4, k + x[3:]); linalg.solve_sylvester(X[:2, :2], 9 * k, m)
        linalg.solve_continuous_lyapunov(np.tanh(k + x[:3]) - 4 * np.eye(3), X[:3, :3])
        linalg.solve_sylvester(4 * np.eye(2) + np.tanh(m[:, :2]), np.tanh(k + x[:3]) / 2, m)
        (x[0] * SPARSE - SPARSE / p[1]) @ p; x @ (sparse.eye(6) + -(SPARSE[:6] * x[1])).T.tocsc() @ GRID
        (sparse.diags([p, x[1:]], [0, 1]) * 2).toarray(); sparse.csr_matrix((x, (COUNTS, COUNTS // 2))) * Y[:4]
        sparse.linalg.spsolve(sparse.diags([x[0], 4 + p[0], -1], [-1, 0, 1], shape=(6, 6), format="csc"), p)
        sparse.csc_array(sparse.diags_array(p) + SPARSE[:6]).dot(X[:6])
        np.linalg.lstsq(X[:9, :3] * p[:3], Y[:9])[0]; np.hstack(linalg.lstsq(X[:6, :2], x))
        np.hstack(np.linalg.lstsq(X[:6, :3] + x[:3], X[6:12, 0], rcond=None)); np.linalg.pinv(m); linalg.pinv(k)
        np.linalg.svd(m, compute_uv=False); linalg.svdvals(k); np.polyfit(KNOTS + x[0], p, 2, w=np.arange(1, 7))
        np.polyfit(KNOTS, X[:6, :2] * x[:2], 1); np.cov(m); np.cov(x, GRID, ddof=0); np.cov(X[:9] * x, rowvar=False)
        np.corrcoef(x, GRID); np.cov(x); np.percentile(x, [16, 50, 100]); np.quantile(m, 0.3, axis=1)
        (sparse.eye(120).tocsr() @ np.tile(x, 20))[::7]
        x @ SPARSE.T; sparse.csc_matrix(SPARSE) * p; m @ SPARSE[:3]
    """,
    "interpolation": """
        ip.CubicSpline(KNOTS, VALUES)(2 * m); ip.PchipInterpolator(KNOTS, X[:6, :2])(x); ip.CubicSpline(KNOTS, x)(GRID)
        ip.CubicSpline(KNOTS, p, bc_type="natural")(x, 1); ip.CubicSpline(KNOTS, x).antiderivative()(x[0])
        ip.CubicSpline(KNOTS, np.r_[VALUES[:5], VALUES[0]], bc_type="periodic")(9 * x)
        ip.CubicSpline(KNOTS, x).integrate(0, 1); ip.make_interp_spline(KNOTS, VALUES, k=2)(x)
        ip.BSpline(np.arange(-4, 5), x, 2)(GRID); ip.splev(x, ip.splrep(KNOTS, VALUES))
        ip.UnivariateSpline(KNOTS, VALUES, s=0.1, ext="const")(2 * x)
        ip.InterpolatedUnivariateSpline(KNOTS, p, ext=1)(2 * x)
        ip.interp1d(KNOTS, VALUES, fill_value="extrapolate")(3 * x); ip.interp1d(3 * KNOTS[::-1], p)(x[0])
        ip.interp1d(KNOTS + x[0], p, bounds_error=False, fill_value=(0, 2))(GRID)
        ip.interp1d(3 * KNOTS, p, "cubic")(GRID); ip.interp1d(3 * KNOTS, VALUES, "quadratic")(x)
        ip.interp1d(3 * KNOTS, p, "previous")(x); ip.interp1d(3 * KNOTS, p, "next")(x)
        ip.interp1d(KNOTS, p, "nearest", fill_value="extrapolate")(3 * x); np.digitize(x, KNOTS) * x
        ip.RegularGridInterpolator((3 * KNOTS, 3 * GRID), X[:6])(m.T)
        ip.RegularGridInterpolator((KNOTS, GRID), X[:12].reshape(6, 6, 2), "linear", False, None)((2 * x, p[0]))
        ip.interp1d(KNOTS, X[:4], bounds_error=False, fill_value=0)(2 * m); ip.interp1d(3 * KNOTS, X[:2] * p, 3)(x)
        ip.CubicSpline(np.cumsum(p), x)(2 * GRID); ip.CubicSpline(KNOTS[:4] + x[0], p[:4], bc_type="natural")(m)
        ip.interp1d(KNOTS * p[0], VALUES, "cubic", bounds_error=False, fill_value=0)(GRID)
        ip.InterpolatedUnivariateSpline(KNOTS[:4] + x[0], p[:4])(x[1])
        np.interp(Y, np.linspace(-2, 2, 70) * p[0], np.cos(np.arange(70))); np.searchsorted(np.sort(Y) + x[0], Y) * x[1]
        ip.RectBivariateSpline(KNOTS, GRID, X[:6]).ev(x, p[0]); ip.RectBivariateSpline(KNOTS, GRID, X[:6])(x[0], x[1])
    """,
    "signals": """
        integrate.cumulative_trapezoid(x, KNOTS, initial=0); integrate.cumulative_trapezoid(m, dx=p[0], axis=0)
        integrate.cumulative_trapezoid(Y[:6], np.cumsum(p)); integrate.trapezoid(m, KNOTS[:3])
        integrate.simpson(y=x, x=KNOTS); signal.lfilter([1, x[0]], [2, np.tanh(x[1]), 0.3], Y)
        signal.lfilter(*signal.butter(4, 0.3), X[:50] * x, axis=0); signal.lfilter(x, 1, Y[:4])
        signal.fftconvolve(Y[:9], x, "same"); signal.convolve(x[:3], GRID, "same")
        signal.fftconvolve(X[:4], m, mode="same"); ndimage.gaussian_filter1d(X[:20] @ x, 1.5); np.gradient(x, KNOTS)
        ndimage.convolve1d(x, [1, 2, 3], mode="constant", cval=2); np.fft.irfft(np.fft.rfft(x) * np.exp(1j * p[:4]))
        abs(fft.fft(m, axis=0)); np.polynomial.legendre.legval(GRID, x); np.polynomial.polynomial.polyval(p, x[:3])
        np.poly1d([1, 2, 3])(x); np.vectorize(lambda t, a: math.exp(t * a))(GRID, x[0]); np.logspace(x[0], 1, 4)
    """,
    "by their own source": """
        integrate.simpson(x, x=np.cumsum(p)); np.gradient(x, np.cumsum(p)); np.i0(x); np.rot90(m); np.polyder(x)
        np.polynomial.chebyshev.chebval(p, x); sp.multigammaln(3 + p[0], 2); np.unwrap(3 * x)
        np.geomspace(p[0], p[0] + 1, 5); np.histogram(KNOTS, 3, weights=x)[0]
    """,
    "others": """
        np.correlate(x, GRID[:3], "same"); np.correlate(x[:2], p, "same"); np.correlate(GRID[:4], x, "full")
        np.cumsum(x, dtype=float) + np.mean(x, out=None); math.dist(x[:2], p[:2]); functools.reduce(np.hypot, x)
        np.poly1d(x)(GRID); np.polynomial.Polynomial(x)(p); np.polynomial.Chebyshev(x, domain=[-3, 4])(GRID)
        sp.lambertw(p).real; sp.lambertw(-p / 99, -1); sp.sici(p)[1] + sp.fresnel(x)[0] + sp.ellipj(x, 0.5)[2]
        ndimage.gaussian_filter1d(Y * x[0], 0.6 + p[1]); ndimage.gaussian_filter(Y, p[0], mode="nearest", truncate=3)
        ndimage.convolve1d(Y, x); ndimage.shift(x, 0.3); signal.filtfilt([1, 1], [2], Y * x[0])
        GRID - [math.exp(t) for t in x]; [*x] / KNOTS; KNOTS @ (*p,); v = GRID.copy(), v *= [*p], v
        np.sort(abs(linalg.eigvals(np.tanh(k) * X[:3, :3]))); np.linalg.eigvals(x[:4].reshape(2, 2)).real.max()
        signal.step(signal.TransferFunction([x[0], 1], [1, 2, p[0], 1]), T=np.arange(9) / 4)[1]
        signal.impulse(([p[1]], [2, p[0], 1]), T=np.arange(5.0))[1]
        signal.lsim(signal.lti([1, 2], [1, p[0]]), x, range(6))[1]
        distance.cdist(m.T, m.T); distance.squareform(distance.pdist(X[:5, :3] / p[:3], "sqeuclidean"))
        stats.gaussian_kde(Y).logpdf(x); stats.gaussian_kde(X[:, :2].T)(x[:2]); stats.gaussian_kde(X[:, :2].T).pdf(m)
        linalg.solve_banded((1, 2), np.array([x, np.cos(x), 9 + p, GRID]), x)
        ip.splev(GRID, ip.splrep(KNOTS, x)); ip.splev(GRID, ip.splrep(KNOTS + x[0], VALUES))
        ip.UnivariateSpline(KNOTS, x, s=0, k=2)(GRID); ip.interpn((3 * KNOTS, 3 * GRID), X[:6], x[:2])
    """,
    "callbacks": """
        quad(lambda t: math.exp(np.sin(t * x[0])), 0, 1)[0]; quad(np.cos, x[0], x[1])[0]
        quad(lambda t, a: 1 / (0.01 + (t - a) ** 2), -3, 3, args=x[0])[0]; quad(lambda t: t**-0.4 * p[0], 0, p[1])[0]
        quad(lambda t: np.exp(-t * t - np.sin(t * x[0])), -np.inf, np.inf)[0]
        quad(stats.norm(1, 2).pdf, -np.inf, x[0])[0]
        quad(lambda t: np.sum(np.exp(-t * (1 + np.tanh(p)))), x[0], np.inf)[0]; quad(math.sin, 0, 2)[0] * x
        quad(lambda t: t * x[0] if t < x[1] else x[0] * x[1], -3, 3, points=[x[1]])[0]
        np.array([quad(lambda t: (1 + p[0] * t**3) ** -0.5, 0, z)[0] for z in (0.5, 2, 1100)])
        integrate.dblquad(lambda s, t: np.cos(s * t * np.sin(x[0])), 0, 1, 0, lambda t: t)[0]
        integrate.fixed_quad(lambda t, a: np.sin(a * t), 0, x[1], (x[0],), n=7)[0]
        np.vectorize(lambda t: t * x[0] if t < x[1] else math.sin(t))(KNOTS)
        np.vectorize(lambda z, a: quad(lambda t: np.cos(np.sin(a) * t), 0, z)[0])(KNOTS, a=x[:2, None])
        np.vectorize(lambda t, a: np.sort(X[:4] @ (t * a)).cumsum()[2], excluded=[1])(p, x)
        np.vectorize(lambda t: np.bincount(COUNTS, x * t)[3])(p)
        np.vectorize(lambda t: np.linalg.det(np.tanh(k) + t * np.eye(3)) + np.interp(x[0], KNOTS, t * p))(GRID)
        np.vectorize(lambda i: GRID[i] * x[0])([2, 0])
    """,
    "roots": """
        quad(cubic, 0, 1, args=(x[0],))[0] + quad(Cubic(x[1]), 0, 1)[0] + quad(Cubic(x[2]).__call__, 0, x[3])[0]
        op.brentq(functools.partial(cubic, a=x[0]), -9, 9) + op.fsolve(func=Cubic(x[1]), x0=0.5, xtol=1e-12)
        np.vectorize(cubic)(GRID, x[0]) + np.vectorize(Cubic(x[1]))(GRID)
        op.brentq(lambda t: math.sin(5 * t + x[0]) + t / 2, -9, 8); op.bisect(lambda t, a: t**3 + t - a, -9, 9, (x[0],))
        np.vectorize(lambda a: op.brentq(lambda t: t + np.sin(9 * t) - a, -5, 6))(x)
        op.newton(lambda t: t - np.tanh(x[0]) * np.sin(t) / 2 - x[1], 0.3, lambda t: 1 - np.tanh(x[0]) * np.cos(t) / 2)
        op.newton(lambda t: t**2 - p, p, lambda t: 2 * t, fprime2=lambda t: 2 + 0 * t)
        op.newton(lambda t: t**3 + t - x[0], 1)
        op.newton(lambda t, a: t - np.sin(t) / 2 - a, x, args=(x,), tol=1e-11)
        op.fsolve(lambda t: [t[0] + np.sin(t[1]) / 2 - x[0], t[1] ** 3 / 9 + t[1] - t[0]], [0, 0], xtol=1e-12)
        op.root(lambda t: t + np.tanh(t) - x[0], 0.5, tol=1e-12).x
        op.root_scalar(lambda t: np.sinh(t) - x[0], bracket=[-9, 9]).root
        op.root_scalar(lambda t: t**3 + t - x[0], x0=1.0, fprime=lambda t: 3 * t * t + 1).root
    """,
    "complex": """
        x / (1 + 1j * p); (Z - x) * (x[0] + 2j) ** 2; abs(Z / x[0]); np.angle(Z + x); np.exp(1j * x).conj()
        np.sqrt(x + 0j); sp.wofz(x + 1j * p).real; np.tanh(Z * x[0]); (1j * p) ** x[0]; np.log(Z * p)
        sp.jv(1, Z * x[0]); Z.dot(x) + x.imag; np.outer(Z, x) @ (Z + p); np.sum(Z * m.ravel())
        np.array([x[0] * 1j, 2])[::-1]; np.where(x > 0, Z, p); np.vdot(Z * x, Z)
        np.linalg.solve(k + 1j * np.diag(x[:3]), Z[:3]); np.linalg.inv(1j * k + 1)
        np.concatenate([Z, x]).reshape(3, 4).T.mean(0); cmath.exp(complex(x[0], p[1])); cmath.sqrt(x[0])
        x.astype(complex); np.asarray(x, complex); np.isclose(x, p, 0.9) * x
        (Z * x).view(float); (m + 1j).view(np.float64); (Z + p).view().view("f8").view(complex); m.view()[1].view(float)
        v = x * 1, w = v.view(complex), w *= 1j, v; v = (Z * x).view(float), v /= p[0], v
        v = np.zeros(6, complex), v += Z * x, v[2:] *= p[0], v
        v = np.zeros_like(x, complex), v[0] = 1j * x[1], v.real[1] = p[0], v
    """,
    "selections": """
        np.sum(np.log(x[x > 0])); (GRID[x > 0] * p[x > 0]).sum(); p[np.where(GRID < x[0])].mean()
        np.max(x[x > x.min()]); m[m < 0.2].prod(); x[x > 0].size * x[0]; x[x > 0] @ p[x > 0]
        stats.norm.logpdf(GRID[x > 0], p[x > 0]).sum(); len(GRID[x > 0]) * x[0] + p[x < 0].shape[0]
        p[x >= np.median(x)].std(ddof=1) + np.var(GRID[x >= x.min()])
        v = GRID.copy(), v[x > 0] = np.sqrt(x[x > 0]), v[~(x > 0)] *= p[0], v; v = m * 1, v[v < 0] = 0, v
        v = int(2 * x[0]), stats.poisson.logpmf(COUNTS[:v], p[1]).sum() + np.sum(x[v:] ** 2)
        v = x * 1, w = v[: np.argmax(x)], w += p[0], v; v = np.ones(6), v[np.argmin(x) :] = p[1], v
        np.piecewise(GRID, [x[0] > GRID, x[1] < GRID], [lambda t: t * p[0], 2.0, np.exp])
    """,
}
if hasattr(stats, "Normal"):
    CALLS["newer stats"] = """
        stats.Normal(mu=x, sigma=p[0]).logccdf(GRID); stats.Normal(mu=1, sigma=2).icdf(sp.expit(x))
        stats.Normal().logpdf(x); stats.Uniform(a=-p, b=3).pdf(GRID); stats.truncate(stats.Normal(), -4, 5).logpdf(x)
    """


def calls(kind):
    return [part.strip() for line in CALLS[kind].strip().splitlines() for part in line.split(";")]


def define(text):
    """A complex result is returned as its two parts. Statements before the result are separated by commas."""
    *statements, last = re.split(r", (?=[vw](?:$|[ .\[])|stats)", text) if text.startswith("v = ") else [text]
    lines = ["p, m = np.exp(x), x.reshape(2, 3)", "k = m.T @ m + np.eye(3)", *statements, f"r = {last}"]
    scope = dict(SCOPE)
    exec("def f(x):\n " + "\n ".join([*lines, "return np.stack([r.real, r.imag]) if np.iscomplexobj(r) else r"]), scope)
    return scope["f"]


def trace(function, point):
    """With a first result that is NaN wherever the trace leaves a point to plain calls."""
    return record(lambda x, _: [0.0, STAND_IN.get()(function)(x)], point, {}, stand_ins=True)
