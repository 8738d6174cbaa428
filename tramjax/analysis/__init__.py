"""Measurements of runs and of nets."""

from tramjax.analysis.comparison import compare
from tramjax.analysis.gradients import gradient_agreement
from tramjax.analysis.statistics import summarise, tabulate

__all__ = ["compare", "gradient_agreement", "summarise", "tabulate"]
