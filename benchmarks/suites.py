"""The suites by name, and how much each case must move."""

from benchmarks import core_suite, fused_suite, maps_suite, models_suite, scans_suite

SUITES = {
    "core": core_suite.CASES,
    "maps": maps_suite.CASES,
    "fused": fused_suite.CASES,
    "models": models_suite.CASES,
    "scans": scans_suite.CASES,
}
LEAST_BYTES = {"cpu": 128 << 20, "gpu": 1 << 30}
