"""The warm-up that Metropolis and emcee share: a proposal fitted to the posterior, and walkers to start from."""
