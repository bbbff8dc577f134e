"""A slow simulator on every core, with a checkpoint: an SIR epidemic in a boarding school.

Stop it with Ctrl-C, or kill it, and run it again: it goes on from where it was, to the same draws.
Its rates use `math`, so it runs by plain calls, as an outside simulator would. With `np.exp` it would be compiled.

Data: boys in bed on each of 14 days of an influenza outbreak among 763, from "Influenza in a boarding school",
British Medical Journal, 4 March 1978, as tabulated in the R package outbreaks (influenza_england_1978_school).
"""

import math

import numpy as np
from scipy.integrate import solve_ivp

import mcmc_infer as mi

BOYS = 763
IN_BED = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
DAYS = np.arange(1, 15)


def boys_in_bed(infection, recovery, dispersion):
    def rates(day, logs):  # of the logs of the susceptible and the infected, so that both stay positive
        susceptible, infected = (math.exp(value) / BOYS for value in logs)
        return -infection * infected, infection * susceptible - recovery

    solution = solve_ivp(rates, (0, DAYS[-1]), np.log([BOYS - 1, 1]), t_eval=DAYS, rtol=1e-7, atol=1e-7)
    return mi.NegativeBinomial(log_mu=solution.y[1], alpha=1 / dispersion)


model = mi.Model(
    priors={
        "infection": mi.LogNormal(0.5, 0.5),  # contacts a day
        "recovery": mi.LogNormal(-1, 0.5),  # per day
        "dispersion": mi.Exponential(rate=5),
    },
    likelihood=boys_in_bed,
    data=IN_BED,
    derived={"R0": lambda infection, recovery: infection / recovery, "days in bed": lambda recovery: 1 / recovery},
)

fit = mi.sample(model, seed=1, workers=-1, checkpoint="epidemic.checkpoint")
fit.save("epidemic.nc")

# The saved file needs no model, and ArviZ opens it too.
print(mi.load("epidemic.nc").summary())
