"""CPU seconds of every public call, at a small size, a usual one, and ten times that in each direction.

Where a peer does the same job, its time follows ours in brackets. Imports are not timed. A call is stopped at the cap.
The peers are corner, emcee, SciPy and ArviZ 0.23.
"""

import argparse
import contextlib
import dataclasses
import functools
import gc
import importlib
import io
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import arviz as az
import corner
import emcee
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import optimize, stats

import mcmc_infer as mi
from benchmarks import records
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.table import summarize

Job = Callable[[], object]
LOADED_LATE = ("jax.numpy", "jax.scipy.special", "h5netcdf", "scipy.linalg")
FOLDER = tempfile.TemporaryDirectory()


@dataclasses.dataclass(frozen=True)
class Case:
    """A regression with logistic noise, or Student's where the model needs a family, and what is made from it."""

    parameters: int
    observations: int
    ess: int

    @functools.cached_property
    def data(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.observations, self.parameters - 1)) + 0.3
        return x, x @ rng.normal(size=x.shape[1]) + 0.7 * rng.standard_t(5, self.observations)

    def log_density(self, theta):
        x, y = self.data
        z = (y - x @ theta[1:]) * np.exp(-theta[0])
        return np.sum(-z - 2 * np.logaddexp(0, -z) - theta[0]) - np.sum(theta**2) / 18

    def model(self, form="likelihood", **priors):
        x, y = self.data
        priors = {"scale": mi.LogNormal(0, 1), "b": mi.Normal(0, 3, shape=x.shape[1])} | priors

        def terms(b, scale):
            z = (y - x @ b) / scale
            return -z - 2 * np.logaddexp(0, -z) - np.log(scale)

        if form == "likelihood":
            return mi.Model(priors, lambda b, scale, x: mi.StudentT(5, x @ b, scale), data=y, inputs={"x": x})
        if form == "log density":
            return mi.Model.from_log_density(self.log_density, initial=np.zeros(self.parameters))
        if form == "untraceable":
            return mi.Model(priors, log_likelihood=lambda b, scale: terms(np.frombuffer(b.tobytes()), scale))
        return mi.Model(priors, log_likelihood=terms)

    @functools.cached_property
    def fit(self):
        return mi.sample(self.model(), seed=1, ess=self.ess)

    @functools.cached_property
    def pair(self):
        """A fit of two parameters, whatever the size: quadrature takes only a few."""
        return dataclasses.replace(self, parameters=2).fit

    @functools.cached_property
    def conjugate(self):
        counts = np.random.default_rng(0).multinomial(self.observations, np.ones(self.parameters) / self.parameters)
        prior = mi.Dirichlet(np.ones(self.parameters))
        return mi.Model({"p": prior}, lambda p: mi.Multinomial(self.observations, p), data=counts)

    def fresh(self):
        """The fit without what it has cached."""
        fit = self.fit
        copy = mi.Fit(dict(fit.draws), fit.supports, fit.statistics, fit.map, fit.record, fit.model)
        copy.sampler_state, copy.parametrisation = fit.sampler_state, fit.parametrisation
        return copy


SIZES = {
    "small": Case(2, 30, 400),
    "usual": Case(5, 500, 2000),
    "50 parameters": Case(50, 500, 2000),
    "5,000 observations": Case(5, 5000, 2000),
    "ESS 20,000": Case(5, 500, 20_000),
}
bind = functools.partial


def sampling(sampler, form, case):
    return [bind(mi.sample, case.model(form), sampler, seed=1, ess=case.ess)]


def ensemble(form, case):
    """Ours and emcee's own driver, for as many calls."""
    walkers, made = max(32, 2 * case.parameters + 2), []
    start = np.random.default_rng(0).normal(0, 0.1, (walkers, case.parameters))
    model, peer = case.model(form), emcee.EnsembleSampler(walkers, case.parameters, case.log_density)

    def ours():
        made.append(mi.sample(model, "emcee", seed=1, draws=case.ess // 4).calls)

    return [ours, lambda: peer.run_mcmc(start, made[0] // walkers)] if form == "log density" else [ours]


def jeffreys(case):
    return [lambda: mi.sample(case.model(scale=mi.Jeffreys()), seed=1, ess=case.ess)]


def maximum(case):
    peer = bind(optimize.minimize, lambda theta: -case.log_density(theta), np.zeros(case.parameters))
    return [bind(mi.find_map, case.model("log density")), peer]


def global_maximum(case):
    bounds = [(-10, 10)] * case.parameters
    return [maximum(case)[0], bind(optimize.differential_evolution, lambda x: -case.log_density(x), bounds, seed=1)]


def estimate(name, peer, case):
    return [bind(getattr(case.fresh(), name), "b"), bind(peer, case.fit.draws["b"])]


def predictions(case):
    (x, _), draws = case.data, case.fit.flat_parameters()
    count = np.prod(mi.predict(case.fit).draws["y"].shape[:2])
    b, scale = draws["b"][:count], draws["scale"][:count, None]
    return [bind(mi.predict, case.fit), lambda: stats.t.rvs(5, b @ x.T, scale, random_state=1)]


def rendered(draw, *arguments, **options):
    def job():
        draw(*arguments, **options)
        plt.gcf().savefig(io.BytesIO(), format="png", dpi=100)
        plt.close("all")

    job.draws_a_figure = True
    return job


def corners(case):
    """Of five parameters at most."""
    shown = min(case.parameters - 1, 4)
    draws = case.fit.flat_parameters()
    ours = rendered(mi.plot.corner, case.fresh(), ["scale", *(f"b[{i}]" for i in range(shown))])
    return [ours, rendered(corner.corner, np.column_stack([draws["scale"], draws["b"][:, :shown]]))]


def marginals(case):
    shown = min(case.parameters - 1, 8)
    ours = rendered(mi.plot.posterior, case.fresh(), [f"b[{i}]" for i in range(shown)])
    return [ours, rendered(az.plot_posterior, {"b": case.fit.draws["b"][..., :shown]})]


def files(case):
    ours, theirs = Path(FOLDER.name) / "ours.nc", Path(FOLDER.name) / "theirs.nc"
    return [bind(case.fit.save, ours), bind(case.fit.to_arviz().to_netcdf, theirs)], ours, theirs


def loading(case):
    jobs, ours, theirs = files(case)
    for job in jobs:
        job()

    def peer():
        with az.rc_context({"data.load": "eager"}):
            az.from_netcdf(theirs)

    return [bind(mi.load, ours), peer]


def by_group(case):
    """The groups of the observations, as text: five for each parameter, and at least three."""
    return np.char.add("group ", (np.arange(case.observations) % max(5 * case.parameters - 5, 3)).astype(str))


def labelled(case):
    priors = {"mu": mi.Normal(0, 3), "tau": mi.HalfNormal(1), "sigma": mi.HalfNormal(3)}
    priors["a"] = lambda mu, tau: mi.Normal(mu, tau, dims="group")
    frame = pd.DataFrame({"group": by_group(case), "y": case.data[1]})
    return mi.Model(priors, lambda a, sigma, group: mi.Normal(a[group], sigma), frame["y"], frame)


def new_groups(case):
    return [
        bind(mi.predict, mi.sample(labelled(case), seed=1, ess=case.ess), {"group": [f"new {i}" for i in range(20)]})
    ]


def varying_slopes(case):
    priors = {"mu": mi.Normal(0, 3, shape=2), "sd": mi.HalfNormal(1, shape=2), "R": mi.LKJ(2, 2), "s": mi.HalfNormal(3)}
    priors["b"] = lambda mu, sd, R: mi.MultivariateNormal(mu, cov=np.outer(sd, sd) * R, dims=("group", "effect"))
    inputs = {"group": by_group(case), "x": case.data[0][:, 0]}
    return mi.Model(priors, lambda b, s, group, x: mi.Normal(b[group, 0] + b[group, 1] * x, s), case.data[1], inputs)


def covariance(case):
    """Of about as many free elements as the case has parameters."""
    size = round(np.sqrt(2 * case.parameters))
    y = np.random.default_rng(0).multivariate_normal(np.zeros(size), np.eye(size) + 0.5, case.observations)
    priors = {"sd": mi.HalfNormal(2, shape=size), "R": mi.LKJ(size, 2)}
    return mi.Model(priors, lambda sd, R: mi.MultivariateNormal(0, cov=np.outer(sd, sd) * R), y)


def latent_labels(case):
    y = np.random.default_rng(0).normal(3.0 * (np.arange(case.observations) // 10 % 2))
    priors = {"p": mi.Beta(1, 1), "m": mi.Normal(3, 1), "z": lambda p: mi.Bernoulli(p, shape=len(y))}
    return mi.Model(priors, lambda z, m: mi.Normal(z * m, 1), y)


def latent_chain(case):
    def transitions(z, stay):
        return np.log(np.where(z[1:] == z[:-1], stay, 1 - stay))

    priors = {"stay": mi.Beta(2, 1), "m": mi.Normal(3, 1), "z": mi.Bernoulli(0.5, shape=case.observations)}
    return mi.Model(priors, lambda z, m: mi.Normal(z * m, 1), latent_labels(case).data["y"], log_prior=transitions)


def latent_parents(case):
    y = latent_labels(case).data["y"]
    priors = latent_labels(case).priors | {"effect": lambda z, m: mi.Normal(z * m, 1)}
    return mi.Model(priors, lambda effect: mi.StudentT(5, effect, 0.5), y)


def selection(case):
    (x, y), size = case.data, case.parameters + 3
    x = np.hstack([x, np.random.default_rng(1).normal(size=(len(y), 4))])
    priors = {"g": mi.Bernoulli(0.5, shape=size), "b": mi.Normal(0, 1, shape=size)}
    return mi.Model(priors, lambda g, b: mi.Normal(x @ (g * b), 1), y)


def fitting(build, case):
    return [bind(mi.sample, build(case), seed=1, ess=case.ess)]


def calibration(case):
    return mi.calibrate(case.model(), simulations=10, seed=1)


@functools.cache
def ranks():
    return calibration(SIZES["small"])


FORMS = ("likelihood", "log likelihood", "log density")
WIDE = {"wide": {"scale": mi.LogNormal(0, 2)}}
# Name: a function that prepares a case, untimed, and returns our job and perhaps the peer's.
ROWS: dict[str, Callable[[Case], list[Job]]] = {
    "Model": lambda case: [case.model],
    **{f"{s}, {form}": bind(sampling, s, form) for s in ("metropolis", "hmc") for form in FORMS},
    **{f"emcee, {form}": bind(ensemble, form) for form in FORMS},
    **{f"auto, {form}": bind(sampling, "auto", form) for form in ("likelihood", "untraceable")},
    "auto, Jeffreys": jeffreys,
    "Model, labelled": lambda case: [bind(labelled, case)],
    **{
        f"auto, {build.__name__.replace('_', ' ')}": bind(fitting, build)
        for build in (labelled, varying_slopes, covariance, latent_labels, latent_chain, latent_parents, selection)
    },
    "predict, new labels": new_groups,
    "find_map (SciPy's BFGS)": maximum,
    "find_map (SciPy's differential evolution)": global_maximum,
    "mean (NumPy)": bind(estimate, "mean", lambda b: b.mean(axis=(0, 1))),
    "median (NumPy)": bind(estimate, "median", lambda b: np.median(b, axis=(0, 1))),
    "equal_tail (NumPy)": bind(estimate, "equal_tail", lambda b: np.quantile(b, [0.05, 0.95], axis=(0, 1))),
    "hpd (ArviZ)": bind(estimate, "hpd", lambda b: az.hdi(b, 0.9, multimodal=True)),
    "summary (ArviZ)": lambda case: [
        bind(lambda fit: str(fit.summary()), case.fresh()),
        bind(az.summary, case.fit.to_arviz()),
    ],
    "report": lambda case: [case.fresh().report],
    "derive": lambda case: [bind(case.fresh().derive, ratio=lambda b, scale: b / scale)],
    "probability": lambda case: [bind(case.fresh().probability, lambda b: b > 0)],
    "exact_posterior, conjugate": lambda case: [lambda: mi.exact_posterior(case.conjugate).hpd("p")],
    "exact_posterior, 2-D quadrature": lambda case: [bind(mi.exact_posterior, case.pair.model)],
    "check, 2-D quadrature": lambda case: [bind(mi.check, case.pair)],
    "calibrate, 10 fits": lambda case: [bind(calibration, case)],
    "evidence": lambda case: [bind(mi.evidence, case.fit)],
    "sensitivity, scaling": lambda case: [bind(mi.sensitivity, case.fit)],
    "sensitivity, another prior": lambda case: [bind(mi.sensitivity, case.fit, priors=WIDE)],
    "predict (SciPy)": predictions,
    "plot.posterior (ArviZ)": marginals,
    "plot.corner (corner)": corners,
    "plot.curve": lambda case: [rendered(mi.plot.curve, case.fit, case.data[0][:, 0])],
    "plot.predictive": lambda case: [rendered(mi.plot.predictive, case.fit)],
    "plot.sensitivity": lambda case: [rendered(mi.plot.sensitivity, mi.sensitivity(case.fit), "scale")],
    "plot.calibration": lambda case: [rendered(mi.plot.calibration, ranks())],
    "to_arviz": lambda case: [case.fit.to_arviz],
    "to_arviz, log likelihood": lambda case: [bind(case.fit.to_arviz, log_likelihood=True)],
    "save (ArviZ)": lambda case: files(case)[0],
    "load (ArviZ)": loading,
}


def large_summary():
    draws = {"x": np.random.default_rng(0).gamma(3, size=(4, 2500, 1000))}
    return [lambda: str(summarize(Estimates(draws, {}), 0.9)), bind(az.summary, draws)]


def many_derived():
    return [lambda: str(SIZES["usual"].fresh().derive(line=lambda b, x: x @ b).summary())]


def many_names():
    priors = {f"a{i}": mi.Normal(i, 1) for i in range(300)}
    return [bind(mi.sample, mi.Model(priors, log_likelihood=lambda **a: -sum(v * v for v in a.values())), seed=1)]


def joint_jeffreys():
    rng = np.random.default_rng(0)
    x, priors = rng.normal(size=1000), {"a": mi.Jeffreys(), "b": mi.Jeffreys()}
    model = mi.Model(priors, lambda a, b: mi.Poisson(log_rate=a + b * x), data=rng.poisson(np.exp(1 + 0.3 * x)))
    return [bind(mi.sample, model, seed=1)]


def large_hpd():
    """ArviZ's default is one shortest interval, so the peer is its method that also finds several."""
    draws = np.random.default_rng(0).gamma(3, size=(4, 500, 5000))
    return [bind(Estimates({"x": draws}).hpd, "x"), bind(az.hdi, draws, 0.9, multimodal=True)]


def large_check():
    y = np.random.default_rng(0).normal(3, 2, 10**6)
    model = mi.Model({"mu": mi.Normal(0, 10), "sigma": mi.HalfNormal(3)}, lambda mu, sigma: mi.Normal(mu, sigma), y)
    return [bind(mi.check, mi.sample(model, seed=1))]


def large_evidence():
    y = np.random.default_rng(0).normal(size=500)
    model = mi.Model({"mu": mi.Normal(0, 1, shape=500)}, lambda mu: mi.StudentT(5, mu, 1), y)
    return [bind(mi.evidence, mi.sample(model, seed=1))]


LARGE: dict[str, Callable[[], list[Job]]] = {
    "summary, 1,000 parameters by 10,000 draws (ArviZ)": large_summary,
    "hpd, 5,000 elements (ArviZ)": large_hpd,
    "check, a million observations": large_check,
    "evidence, 500 parameters": large_evidence,
    "derive and summarise 500 quantities": many_derived,
    "auto, 100 parameters": lambda: sampling("auto", "likelihood", Case(100, 1000, 2000)),
    "auto, 100 parameters, untraceable": lambda: sampling("auto", "untraceable", Case(100, 500, 2000)),
    "auto, 300 parameters with a name each": many_names,
    "auto, joint Jeffreys prior, 1,000 observations": joint_jeffreys,
    "auto, 100,000 observations": lambda: sampling("auto", "likelihood", Case(3, 100_000, 2000)),
    "auto, ESS 200,000": lambda: sampling("auto", "likelihood", Case(5, 100, 200_000)),
}


class Capped(BaseException):
    """No Exception, which a run might count as the model's."""


def interrupt(deadline, *_):
    if time.process_time() > deadline:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise Capped


def cell(jobs: list[Job], cap: float) -> str:
    times = []
    for job in jobs:
        if getattr(job, "draws_a_figure", False):
            gc.collect()  # or it would pay for clearing away the figure before it
        began = time.process_time()
        # A timer on CPU time would coarsen the CPU clock to the kernel's tick.
        signal.signal(signal.SIGALRM, bind(interrupt, began + cap))
        signal.setitimer(signal.ITIMER_REAL, cap, 0.1)
        try:
            # emcee prints whatever interrupts it.
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                job()
            times.append(f"{float(f'{time.process_time() - began:.2g}'):g}")
        except Capped:
            times.append(f"> {cap:g}")
        except (mi.ModelError, mi.ConvergenceError) as error:
            times.append(type(error).__name__)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if not times[0][0].isdigit():
            break
    return times[0] + "".join(f" ({peer})" for peer in times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[""], help="only rows whose names hold one of these")
    parser.add_argument("--cap", type=float, default=3, help="seconds for one call, and five times that if large")
    options = parser.parse_args()
    plt.switch_backend("agg")
    for module in LOADED_LATE:
        importlib.import_module(module)

    def chosen(rows):
        return [(name, prepare) for name, prepare in rows.items() if any(word in name for word in options.rows)]

    table = [["call (peer)", *SIZES]]
    for name, prepare in chosen(ROWS):
        cell(prepare(Case(2, 20, 400)), options.cap)  # pays for the imports
        table.append([name, *(cell(prepare(case), options.cap) for case in SIZES.values())])
        print(*table[-1], sep=" | ", file=sys.stderr)
    sizes = "; ".join(f"{name}: {SIZES[name]}" for name in ("small", "usual"))
    records.print_table(f"CPU seconds. {sizes}", table)
    large = [[name, cell(prepare(), 5 * options.cap)] for name, prepare in chosen(LARGE)]
    records.print_table("Large jobs", [["call (peer)", "CPU seconds"], *large])


if __name__ == "__main__":
    main()
