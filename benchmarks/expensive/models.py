"""Ten simulators from as many fields, each cut down to tens of microseconds a call."""

import numpy as np
from scipy import special

from benchmarks.expensive.problem import Problem

MINUTES = np.geomspace(1, 600, 25)
REDSHIFT = np.linspace(0.02, 1.2, 60)
SECONDS = np.linspace(10, 600, 30)
VOLTS = np.linspace(0, 0.62, 40)
HOURS = np.linspace(-2.5, 2.5, 120)
OMEGA = np.geomspace(1e-1, 1e6, 36)
EAST, NORTH = np.random.default_rng(0).uniform(-10, 10, (2, 80))
KEV = np.linspace(0.5, 9, 90)
RESPONSE = 0.25 * np.exp(-0.5 * ((KEV[:, None] - KEV) / (0.06 * np.sqrt(KEV[:, None]) + 0.04)) ** 2)
TWO_THETA = np.linspace(25, 59, 170)
HK, L = np.array([2, 1, 4, 2, 5, 8]), np.array([0, 1, 0, 1, 1, 0])  # h² + k² and l² of rutile's first lines


def aquifer(transmissivity, storativity):
    """Hydrology: Theis's drawdown, 30 m from a pumped well."""
    return 0.8 / (4 * np.pi * transmissivity) * special.exp1(30**2 * storativity / (4 * transmissivity * MINUTES))


def supernovae(matter, w, offset):
    """Cosmology: distance moduli in a flat universe with dark energy, by the midpoint rule."""
    a = 1 + REDSHIFT - 0.01
    distance = 0.02 * np.cumsum((matter * a**3 + (1 - matter) * a ** (3 + 3 * w)) ** -0.5, axis=-1)
    return offset + 5 * np.log10((1 + REDSHIFT) * distance)


def enzyme(vmax, km):
    """Biochemistry: the substrate left under Michaelis-Menten kinetics."""
    return km * special.wrightomega(np.log(100 / km) + (100 - vmax * SECONDS) / km)


def outbreak(r0, recovery, seeds, reported):
    """Epidemiology: reported cases in each of 24 steps of an SIR model."""
    susceptible, infected, cases, leaving = 20_000.0, seeds, [], -np.expm1(-recovery)
    for _ in range(24):
        new = -susceptible * np.expm1(-r0 * leaving * infected / 20_000)
        susceptible, infected = susceptible - new, infected + new - leaving * infected
        cases.append(new)
    return 0.5 + reported * np.array(cases).T.reshape(*np.shape(r0)[:1], 24)


def solar_cell(light, log_dark, ideality, series, shunt):
    """Photovoltaics: the current of the single-diode circuit."""
    dark, thermal, total = 10**log_dark, 0.0257 * ideality, series + shunt
    exponent = shunt * (series * (light + dark) + VOLTS) / (thermal * total)
    diode = special.wrightomega(np.log(series * dark * shunt / (thermal * total)) + exponent)
    return (shunt * (light + dark) - VOLTS) / total - thermal / series * diode


def transit(centre, radius, impact, speed, baseline):
    """Exoplanets: a small planet crosses a limb-darkened star."""
    z = np.hypot(impact, speed * (HOURS - centre))
    edge = np.clip((z - 1) / radius, -1, 1)
    covered = (np.arccos(edge) - edge * np.sqrt(1 - edge**2)) / np.pi
    mu = np.sqrt(1 - np.minimum(z, 1 - radius / 2) ** 2)
    return baseline * (1 - radius**2 * covered * (0.4 + 0.6 * mu) / 0.8)


def impedance(ohmic, r1, tau1, alpha1, r2, tau2, alpha2):
    """Electrochemistry: a resistor and two depressed arcs."""
    z = ohmic + r1 / (1 + (OMEGA * tau1) ** alpha1 * 1j**alpha1) + r2 / (1 + (OMEGA * tau2) ** alpha2 * 1j**alpha2)
    return np.concatenate([z.real, z.imag], axis=-1)


def volcano(east, north, depth, log_volume, level, tilt_east, tilt_north):
    """Geodesy: a radar's view of Mogi's point source, in mm, over an orbital ramp."""
    x, y = EAST - east, NORTH - north
    uplift = (
        0.75 / np.pi * 10 ** (log_volume - 3) * (0.6 * x - 0.1 * y + 0.79 * depth) / (x**2 + y**2 + depth**2) ** 1.5
    )
    return uplift + level + tilt_east * EAST + tilt_north * NORTH


def x_rays(column, power, index, thermal, kt, iron, iron_kev, iron_width, edge, edge_kev, background):
    """X-ray astronomy: an absorbed power law and black body with a line and an edge, through a response matrix."""
    source = power * KEV**-index + thermal * KEV**2 / np.expm1(KEV / kt)
    source = source + iron / iron_width * np.exp(-0.5 * ((KEV - iron_kev) / iron_width) ** 2)
    depth = 2 * column * KEV**-2.6 + edge * special.expit((KEV - edge_kev) / 0.1) * (KEV / edge_kev) ** -3
    return (source * np.exp(-depth)) @ RESPONSE + background


def powder(a, c, zero, strain, size, lorentzian, level, slope, curve, *areas):
    """Crystallography: six pseudo-Voigt lines of a tetragonal cell, over a curved background."""
    angle = np.arcsin(0.7703 * np.sqrt(HK / a**2 + L / c**2))
    width = np.hypot(strain * np.tan(angle), size / np.cos(angle))
    height = np.array(areas).T.reshape(width.shape) / width
    u = (2 * (TWO_THETA - (2 * np.degrees(angle) + zero)[..., None]) / width[..., None]) ** 2
    cauchy, gauss = (height[..., None] / (1 + u)).sum(-2), (height[..., None] * np.exp2(-np.minimum(u, 99))).sum(-2)
    x = (TWO_THETA - 42) / 17
    return 0.637 * lorentzian * cauchy + 0.939 * (1 - lorentzian) * gauss + level * np.exp(slope * x + curve * x**2)


U, LU, N, LN = "Uniform", "LogUniform", "Normal", "LogNormal"
# fmt: off
PROBLEMS = {problem.simulate.__name__: problem for problem in [
    Problem(aquifer, {"transmissivity": (0.3, LU, 1e-3, 10), "storativity": (2e-3, LU, 1e-6, 0.1)}, 0.05, 1),
    Problem(supernovae, {"matter": (0.3, U, 0, 1), "w": (-1, U, -3, 0), "offset": (43.2, U, 40, 46)}, 0.08, 2,
            guess=[0.25, -0.9, 43]),
    Problem(enzyme, {"vmax": (0.35, LN, -1, 1.5), "km": (40, LN, 3, 1.5), "sigma": (2, LU, 0.1, 20)}, "fitted", 3),
    Problem(outbreak, {"r0": (2.2, U, 1, 6), "recovery": (0.7, LN, -0.36, 0.1), "seeds": (12, LN, 2, 1),
                       "reported": (0.1, U, 0.01, 1)}, "poisson", 4),
    Problem(solar_cell, {"light": (0.76, U, 0, 2), "log_dark": (-6.8, U, -12, -4), "ideality": (1.5, U, 1, 2.5),
                         "series": (0.04, U, 0.001, 0.5), "shunt": (50, U, 5, 200)}, 0.003, 5,
            guess=[0.75, -7, 1.5, 0.05, 60]),
    Problem(transit, {"centre": (0.1, U, -1, 1), "radius": (0.1, U, 0.01, 0.3), "impact": (0.55, U, 0, 1),
                      "speed": (0.6, U, 0.2, 2), "baseline": (1, N, 1, 0.01)}, 4e-4, 6, guess=[0, 0.09, 0.4, 0.7, 1]),
    Problem(impedance, {"ohmic": (10, U, 0, 50), "r1": (40, LN, 4, 1), "tau1": (2e-4, LU, 1e-6, 2e-3),
                        "alpha1": (0.85, U, 0.5, 1), "r2": (90, LN, 4, 1), "tau2": (0.03, LU, 2e-3, 10),
                        "alpha2": (0.75, U, 0.5, 1)}, 1.0, 7),
    Problem(volcano, {"east": (1, U, -10, 10), "north": (-2, U, -10, 10), "depth": (4, U, 0.5, 15),
                      "log_volume": (6.7, U, 5, 8), "level": (3, N, 0, 20), "tilt_east": (0.4, N, 0, 2),
                      "tilt_north": (-0.2, N, 0, 2), "sigma": (4, U, 0.1, 30)}, "fitted", 8,
            guess=[0, 0, 5, 6.5, 0, 0, 0, 5]),
    Problem(x_rays, {"column": (0.4, LU, 0.01, 10), "power": (9e3, LU, 1e2, 1e6), "index": (1.8, U, 1, 3),
                     "thermal": (2e4, LU, 1e3, 1e6), "kt": (0.6, U, 0.2, 1.5), "iron": (70, U, 0, 500),
                     "iron_kev": (6.4, U, 6, 7), "iron_width": (0.2, U, 0.05, 0.6), "edge": (0.4, U, 0, 2),
                     "edge_kev": (7.3, N, 7.2, 0.2), "background": (20, LN, 3, 0.2)}, "poisson", 9),
    Problem(powder, {"a": (4.594, U, 4.55, 4.65), "c": (2.959, U, 2.92, 3), "zero": (0.03, N, 0, 0.1),
                     "strain": (0.7, U, 0, 2), "size": (0.45, U, 0.1, 1.5), "lorentzian": (0.4, U, 0, 1),
                     "level": (60, U, 1, 300), "slope": (-0.3, N, 0, 1), "curve": (0.1, N, 0, 1),
                     **{f"area{i}": (area, U, 0, 5000) for i, area in enumerate([1500, 700, 110, 330, 850, 260])}},
            "poisson", 10, guess=[4.59, 2.96, 0, 0.5, 0.5, 0.5, 50, 0, 0, 1000, 500, 100, 300, 1000, 300]),
]}
# fmt: on
