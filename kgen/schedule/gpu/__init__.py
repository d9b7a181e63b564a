"""Schedules for GPUs: the candidates, and the cost model that ranks them."""
