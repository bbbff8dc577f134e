"""Jeffreys priors, derived from the likelihood: its arguments, their Fisher information, and √det I."""
