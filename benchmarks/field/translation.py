"""Stan's parameters as ours, where a program is non-centred or names them otherwise.

Every value has any number of leading axes. `benchmarks.field.same_posterior` checks each map and its Jacobian.
"""

import numpy as np

from benchmarks.field.sources import load_data


def from_stan(name: str, values: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray | float]:
    """Our parameters, and log |det d(ours) / d(Stan's)| up to a constant."""
    ours = {key: value for key, value in values.items() if not key.endswith("__")}
    log_jacobian = TRANSLATIONS[name](ours, load_data(name)) if name in TRANSLATIONS else 0.0
    return ours, log_jacobian


# Each function below edits the dict `v` into our parameters, and returns the log Jacobian.


def _centre(v, standard, name, scale):
    v[name] = scale * v.pop(standard)
    return np.log(np.broadcast_to(scale, v[name].shape)).sum(axis=-1)


def _centre_rows(v, standard, name, factor):
    """For rows of standard normals, and a lower triangular factor."""
    v[name] = v.pop(standard) @ factor.mT
    return v[name].shape[-2] * np.linalg.slogdet(factor).logabsdet


def _captures(v, d):
    return _centre(v, "eps_raw", "eps", v["sigma"][..., None])


def _butterfly(v, d):
    v["uv"] = np.stack([v.pop("uv1"), v.pop("uv2")], axis=-1)
    return 0.0


def _sat(v, d):
    v["xi"], v["rho"] = np.stack([v.pop("xi1"), v.pop("xi2")], axis=-1), v.pop("L_Omega")[..., 1, 0]
    return 0.0


def _drive(v, d):
    v["lam"] = v.pop("lambda")
    return 0.0


def _dogs(v, d):
    v["mu"], v["sigma"], factor = v.pop("mu_logit_ab"), v.pop("sigma_logit_ab"), v.pop("L_logit_ab")
    v["rho"] = factor[..., 1, 0]
    log_jacobian = _centre_rows(v, "z", "logit_ab", (v["sigma"][..., None] * factor).mT)
    v["logit_ab"] += v["mu"][..., None, :]
    return log_jacobian


def _splines(v, d):
    v["sds"], v["sds_sigma"] = v.pop("sds_1_1"), v.pop("sds_sigma_1_1")
    mean = _centre(v, "zs_1_1", "s", v["sds"][..., None])
    return mean + _centre(v, "zs_sigma_1_1", "s_sigma", v["sds_sigma"][..., None])


def _prostate(v, d):
    v["lam"] = v.pop("lambda")
    precision = (v["tau"][..., None] * v["lam"]) ** -2 + 1 / (d.slab_scale**2 * v["caux"][..., None])
    return _centre(v, "z", "beta", precision**-0.5)


def _votes(v, d):
    sd = np.sqrt(17 * v["tot_var"][..., None] * v["prop_var"])
    log_jacobian = _centre(v, "year_std", "year_re", sd[..., :1]) + _centre(v, "region_std", "region_re", sd[..., 1:2])
    log_jacobian += _centre(v, "state_std", "state_re", sd[..., d.state_region_ind + 1])
    lag = np.subtract.outer(np.arange(d.N_years), np.arange(d.N_years))
    for name, long, short in [("GP_region", 12, 14), ("GP_state", 13, 15)]:
        covariance = 1e-6 * np.eye(d.N_years) + sum(
            sd[..., index, None, None] ** 2 * np.exp(-0.5 * (lag / v[f"length_{name}_{pace}"][..., None, None]) ** 2)
            for index, pace in [(long, "long"), (short, "short")]
        )
        v[f"{name}_std"] = v[f"{name}_std"].mT
        log_jacobian += _centre_rows(v, f"{name}_std", name, np.linalg.cholesky(covariance))
    return log_jacobian


def _kronecker(v, d):
    factor, (rows, columns) = v.pop("L"), np.tril_indices(d.n2, -1)
    left = np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1][..., rows, columns]  # of each row's unit length
    v["cpc"] = (factor[..., rows, columns] / np.sqrt(left) + 1) / 2
    return -0.5 * np.log(left).sum(axis=-1)


TRANSLATIONS = {
    "mth": _captures,
    "mtbh": _captures,
    "butterfly": _butterfly,
    "sat": _sat,
    "drive": _drive,
    "dogs": _dogs,
    "splines": _splines,
    "prostate": _prostate,
    "votes": _votes,
    "kronecker": _kronecker,
}
