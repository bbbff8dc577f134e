"""The papers behind the methods that a run used."""

from mcmc_infer.run.record import Record

PAPERS = {
    "Metropolis algorithm": "Metropolis, Rosenbluth, Rosenbluth, Teller and Teller (1953). Equation of state "
    "calculations by fast computing machines. Journal of Chemical Physics 21, 1087-1092.",
    "Hastings ratio": "Hastings (1970). Monte Carlo sampling methods using Markov chains and their applications. "
    "Biometrika 57, 97-109.",
    "Adaptive random walk": "Haario, Saksman and Tamminen (2001). An adaptive Metropolis algorithm. Bernoulli 7, "
    "223-242.",
    "Local moves": "Grumitt, Karamanis and Seljak (2024). arXiv:2407.07781.",
    "Warm-up": "Cornuet, Marin, Mira and Robert (2012). Adaptive multiple importance sampling. Scandinavian Journal "
    "of Statistics 39, 798-812.",
    "emcee": "Foreman-Mackey, Hogg, Lang and Goodman (2013). emcee: the MCMC hammer. Publications of the Astronomical "
    "Society of the Pacific 125, 306-312.",
    "Differential evolution": "ter Braak (2006). A Markov chain Monte Carlo version of the genetic algorithm "
    "Differential Evolution: easy Bayesian computing for real parameter spaces. Statistics and Computing 16, 239-249.",
    "HMC": "Duane, Kennedy, Pendleton and Roweth (1987). Hybrid Monte Carlo. Physics Letters B 195, 216-222.",
    "Trajectory length": "After Hoffman, Radul and Sountsov (2021). An adaptive-MCMC scheme for setting trajectory "
    "lengths in Hamiltonian Monte Carlo. Proceedings of Machine Learning Research 130, 3907-3915.",
    "Metric": "Seyboldt, Carlson and Carpenter (2026). Preconditioning Hamiltonian Monte Carlo by minimizing Fisher "
    "divergence. arXiv:2603.18845.",
    "Metropolis within Gibbs": "Tierney (1994). Markov chains for exploring posterior distributions. Annals of "
    "Statistics 22, 1701-1728.",
    "Reversible jump": "Green (2003). Trans-dimensional Markov chain Monte Carlo. In Highly Structured Stochastic "
    "Systems, 179-198. Oxford University Press.",
    "Jeffreys prior": "Jeffreys (1946). An invariant form for the prior probability in estimation problems. "
    "Proceedings of the Royal Society A 186, 453-461.",
    "ESS and R-hat": "Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and "
    "localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16, 667-718.",
}


def methods_used(record: Record) -> list[str]:
    """The keys of `PAPERS` for the methods that a run used."""
    sampler, methods = record.sampler, []
    if sampler["name"] == "hmc":
        methods = ["HMC", "Trajectory length", "Metric"]
    elif sampler["name"] == "gibbs":
        methods = ["Metropolis algorithm", "Metropolis within Gibbs", "Reversible jump"]
    elif sampler["name"] == "emcee":
        methods = ["emcee", *["Differential evolution"] * (sampler["moves"] is None), "Warm-up"]
    elif sampler["name"] == "metropolis":
        own = {"learned": ["Hastings ratio", "Local moves"], "random_walk": ["Adaptive random walk"]}
        methods = ["Metropolis algorithm", *own.get(sampler["proposal"], ["Hastings ratio"]), "Warm-up"]
    jeffreys = any(prior.startswith("Jeffreys") for prior in record.model.get("priors", {}).values())
    return [*methods, *["Jeffreys prior"] * jeffreys, "ESS and R-hat"]
