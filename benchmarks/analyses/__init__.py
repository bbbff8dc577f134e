"""Textbook analyses with labels, correlations, latents and the further families, here and in PyMC."""
