"""Schedules for CPUs: the candidates, and the cost model that ranks them."""
