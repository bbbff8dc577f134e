"""Likelihood calls on simulators that the tracer cannot see into. Run `python -m benchmarks.expensive`."""
