"""From a likelihood that runs a simulator to the figures and the table of a paper, without calling it again.

The distances to 25 simulated supernovae give the Hubble constant and the density of matter in a flat universe. `solve`
stands in for a slow program that reads its settings as text, so it can only be called. What else it computes is
returned as blobs, which are kept with their draws.
"""

import json
from pathlib import Path

import numpy as np
from scipy.integrate import quad

import mcmc_infer as mi

LIGHT, GYR = 299792.458, 977.8  # km/s, and 1 / (km/s/Mpc) in Gyr
redshift, errors = np.geomspace(0.02, 1.6, 25), np.linspace(0.08, 0.16, 25)


def solve(settings):
    """The distance modulus of each supernova, and the age of the universe."""
    hubble, matter = json.loads(settings)

    def slowness(z):
        return (matter * (1 + z) ** 3 + 1 - matter) ** -0.5

    distance = LIGHT / hubble * (1 + redshift) * np.array([quad(slowness, 0, z)[0] for z in redshift])
    return 5 * np.log10(distance) + 25, GYR / hubble * quad(lambda z: slowness(z) / (1 + z), 0, np.inf)[0]


true_moduli, true_age = solve("[70, 0.3]")
observed = np.random.default_rng(1).normal(true_moduli, errors)


def log_likelihood(hubble, matter):
    moduli, age = solve(json.dumps([hubble, matter]))
    return -0.5 * np.sum(((observed - moduli) / errors) ** 2), age, moduli


model = mi.Model(
    priors={"hubble": mi.Uniform(50, 100), "matter": mi.Uniform(0.01, 1)},
    log_likelihood=log_likelihood,
    blobs=["age", "moduli"],
    labels={"hubble": r"$H_0$ [km s$^{-1}$ Mpc$^{-1}$]", "matter": r"$\Omega_m$", "age": "$t_0$ [Gyr]"},
)
# 400 effective draws fix each mean to 5% of its sd. For a slow solver, add workers=-1 and checkpoint="run.checkpoint".
mi.sample(model, seed=1, ess=400).save("supernovae.nc")

# The rest needs only the file, so it can be done later, on another machine.
fit, shown = mi.load("supernovae.nc"), ["hubble", "matter", "age"]
print(fit.summary(shown), f"Evaluation: {fit.record.evaluation.split(',')[0]}, {fit.calls:,} in all.", sep="\n\n")
Path("supernovae.tex").write_text(fit.summary(0.68, shown).to_latex())

mi.plot.corner(fit, shown, truths=[70, 0.3, true_age], show_titles=True).savefig("supernovae_corner.png", dpi=150)
figure = mi.plot.curve(
    fit, redshift, observed, errors, function="moduli", residuals=True, xlabel="$z$", ylabel=r"$\mu$ [mag]"
)
figure.axes[0].set_xscale("log")
figure.savefig("supernovae_distances.png", dpi=150)
