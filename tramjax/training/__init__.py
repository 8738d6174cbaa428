"""The driver, and running it over many seeds."""

from tramjax.rules.base import Budget
from tramjax.training.driver import Result, Status, task_of, train
from tramjax.training.history import History
from tramjax.training.seeds import Runs, train_seeds

__all__ = ["Budget", "History", "Result", "Runs", "Status", "task_of", "train", "train_seeds"]
