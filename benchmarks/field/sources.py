"""Where posteriordb keeps each posterior's data and Stan program."""

import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.posteriordb import database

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
    file = SOURCES[name][0] + ".json"
    with zipfile.ZipFile(database() / "data/data" / f"{file}.zip") as archive:
        return archive.read(file)


def load_data(name: str) -> SimpleNamespace:
    """The model's data set, with its lists as arrays."""
    fields = json.loads(data_json(name))
    return SimpleNamespace(**{key: np.array(v) if isinstance(v, list) else v for key, v in fields.items()})


def stan_program(name: str) -> Path:
    return database() / "models/stan" / f"{SOURCES[name][1]}.stan"
