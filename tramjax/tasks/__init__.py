"""Tasks: data that can judge a net."""

from tramjax.tasks.logic import imitate, parity, teacher, teacher_net
from tramjax.tasks.patterns import Patterns, Task, arrays

__all__ = ["Patterns", "Task", "arrays", "imitate", "parity", "teacher", "teacher_net"]
