"""Calibrates the planner's cost models: `python -m benchmarks.calibration --help`."""
