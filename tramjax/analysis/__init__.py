"""Measurements of runs and of nets."""

from tramjax.analysis.statistics import median_cost, median_interval, summarise, wilson_interval

__all__ = ["median_cost", "median_interval", "summarise", "wilson_interval"]
