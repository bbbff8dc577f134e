"""Each analysis's data frame. `data.json` holds these public data, the last six as the R packages named ship them.

- frogs: tadpoles in 48 tanks. Vonesh and Bolker (2005), from McElreath's `rethinking`.
- rats: tumours in 71 experiments. Tarone (1982), from table 5.1 of Bayesian Data Analysis.
- admissions: Berkeley's six largest departments. Bickel, Hammel and O'Connell (1975), from `datasets`.
- housing: 1,681 tenants in Copenhagen. Madsen (1976), from `MASS`, summed over the types of house.
- coal: British mine explosions. Jarrett (1979), from `boot`, counted by year.
- geyser: minutes between eruptions of Old Faithful. Azzalini and Bowman (1990), from `datasets`.
- lake: the level of Lake Huron in feet, 1875 to 1972. Brockwell and Davis (1991), from `datasets`.
- sprays: insects on 72 plots. Beall (1942), from `datasets`.

The firms are Grunfeld's, which examples/varying_slopes.py credits. The monks and cafes are simulated, by the recipes
of Statistical Rethinking, and so is the triangle.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent


def load(name: str) -> pd.DataFrame:
    rng = np.random.RandomState(1)  # whose stream never changes
    if name == "monks":
        return pd.DataFrame({"manuscripts": rng.binomial(1, 0.8, 365) * rng.poisson(1, 365)})
    if name == "triangle":
        return pd.DataFrame({"y": rng.triangular(-1, 1, 3, 40)})
    if name == "cafes":
        cafe, afternoon = np.repeat(np.arange(20), 10), np.tile([0, 1], 100)
        own = ([3.5, -1] + rng.normal(size=(20, 2)) @ np.linalg.cholesky([[1, -0.35], [-0.35, 0.25]]).T)[cafe]
        wait = rng.normal(own[:, 0] + own[:, 1] * afternoon, 0.5)
        return pd.DataFrame({"cafe": [f"cafe {at:02}" for at in cafe], "afternoon": afternoon, "wait": wait})
    if name == "firms":
        table = pd.read_csv(FOLDER.parents[1] / "examples" / "data" / "grunfeld.csv")
        logs = np.log(
            table[table["firm"].isin(["General Electric", "Westinghouse"])].pivot(index="year", columns="firm")
        )
        return logs - logs.mean()
    frame = pd.DataFrame(json.loads((FOLDER / "data.json").read_text())[name])
    if name == "housing":
        frame = frame.loc[frame.index.repeat(frame["tenants"])].reset_index(drop=True)
        frame["satisfaction"] = pd.Categorical(frame["satisfaction"], ["Low", "Medium", "High"], ordered=True)
    return frame.assign(tank=frame.index + 1) if name == "frogs" else frame
