"""What follows a fit: sensitivity, evidence, comparison, prediction and calibration."""

from mcmc_infer.workflow.calibration import calibrate
from mcmc_infer.workflow.comparison import compare
from mcmc_infer.workflow.marginal_likelihood import evidence
from mcmc_infer.workflow.prediction import predict
from mcmc_infer.workflow.prior_sensitivity import sensitivity
from mcmc_infer.workflow.quantities import derive, probability

__all__ = ["calibrate", "compare", "derive", "evidence", "predict", "probability", "sensitivity"]
