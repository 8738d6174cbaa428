"""Grids of tasks, rules and seeds, run into one table. See docs/guide/sweeps.md."""

from tramjax.sweeps.grids import Cell, grid, read_grid
from tramjax.sweeps.runner import load, run

__all__ = ["Cell", "grid", "load", "read_grid", "run"]
