"""Figures in matplotlib, which is imported only when one is drawn. Each function returns its figure."""

from mcmc_infer.plot.checks import calibration, sensitivity
from mcmc_infer.plot.curves import curve
from mcmc_infer.plot.marginals import posterior
from mcmc_infer.plot.page import save_report
from mcmc_infer.plot.pairs import corner
from mcmc_infer.plot.predictions import predictive

__all__ = ["calibration", "corner", "curve", "posterior", "predictive", "save_report", "sensitivity"]
