"""Where posteriordb keeps each posterior's data and Stan program."""

from pathlib import Path
from types import SimpleNamespace

from benchmarks.posteriordb import as_arrays, database, read_data_set

# Name: (data set, Stan program), roughly from Stan's cheapest to its most expensive.
SOURCES = {
    "surgical": ("surgical_data", "surgical_model"),
    "bones": ("bones_data", "bones_model"),
    "survey": ("Survey_data", "Survey_model"),
    "drive": ("bball_drive_event_1", "hmm_drive_1"),
    "glmm": ("GLMM_data", "GLMM1_model"),
    "dogs": ("dogs", "dogs_nonhierarchical"),
    "mtbh": ("Mtbh_data", "Mtbh_model"),
    "sir": ("sir", "sir"),
    "hmm": ("hmm_gaussian_simulated", "hmm_gaussian"),
    "pilots": ("pilots", "pilots"),
    "collapse": ("low_dim_gauss_mix_collapse", "low_dim_gauss_mix_collapse"),
    "mth": ("Mth_data", "Mth_model"),
    "butterfly": ("butterfly", "multi_occupancy"),
    "soil": ("soil_carbon", "soil_incubation"),
    "prophet": ("rstan_downloads", "prophet"),
    "splines": ("mcycle_splines", "accel_splines"),
    "radon_all": ("radon_all", "radon_variable_intercept_slope_centered"),
    "mixture5": ("normal_5", "normal_mixture_k"),
    "sat": ("sat", "hier_2pl"),
    "votes": ("state_wide_presidential_votes", "hierarchical_gp"),
    "science": ("science_irt", "grsm_latent_reg_irt"),
    "covid": ("ecdc0401", "covid19imperial_v2"),
    "kronecker": ("synthetic_grid_RBF_kernels", "kronecker_gp"),
    "prostate": ("prostate", "logistic_regression_rhs"),
}
NAMES = list(SOURCES)


def data_json(name: str) -> bytes:
    return read_data_set(SOURCES[name][0])


def load_data(name: str) -> SimpleNamespace:
    return as_arrays(data_json(name))


def stan_program(name: str) -> Path:
    return database() / "models/stan" / f"{SOURCES[name][1]}.stan"
