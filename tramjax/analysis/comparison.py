"""Several rules on the same task and seeds, with the same budget."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree

from tramjax.analysis.tables import tabulate
from tramjax.errors import InputError, InputWarning
from tramjax.nets.base import Net
from tramjax.rules.base import MAX_ITERATIONS, Budget, Rule
from tramjax.rules.defaults import is_stream, stream_passes
from tramjax.rules.gradient.base import SETTLING
from tramjax.rules.registry import RULES, make_rule, names_cell_class
from tramjax.tasks.base import Examples, Task, mean_loss
from tramjax.training.driver import TaskSource, checked_rule, task_of
from tramjax.training.seeds import Runs, train_seeds

RuleSpec = str | Rule | Mapping[str, PyTree]
PASSES = {"logic": 5000, "samples": 150, "sequences": 3000, "memories": 300}


def compare(
    task: TaskSource,
    rules: Sequence[str | Rule] | Mapping[str, RuleSpec],
    *,
    hidden: int | None = None,
    seeds: int = 20,
    seed: int = 0,
    budget: Budget | None = None,
    validation: Task | None = None,
    history: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> pd.DataFrame:
    """A row for each rule and seed; `analysis.summarise(table, "rule")` sums it up.

    The task judges every net. `held_out_loss` is the kept net's mean squared error or cross-entropy
    on the validation task, or on the task itself if there is none. `settings` are those that the
    rule ran with. `steps` counts the data that it was given, as the task's steps for each
    iteration, however often it went over them. Ctrl-C returns the rows so far.

    Args:
        task: a task, or a function from a key to one.
        rules: names or rules. Or a mapping from labels to names, rules or settings, such as
            `{"rbp": {"rate": 0.1}, "mine": MyRule(), "old": {"rule": "tram", "preset": "paper"}}`.
        hidden: hidden neurons, for each rule that has not been given its own number.
        seeds: how many runs of each rule.
        seed: the first run's seed.
        budget: the same for every rule. By default, the presentations of 5,000 passes over the
            patterns (sequences: 3,000; samples: 150), however many iterations that is. On
            sequences of over 100 steps it is 10 to 100 iterations. On a drawing, each rule has
            its own epochs.
        validation: a task by which each run's best net is chosen.
        history: how many checks of each run to keep, for `analysis.histories` and `plots.curves`.
        progress: called with the current label and the share of the whole that is done.
    """
    sizes = jax.eval_shape(lambda: task_of(jax.random.key(0), task))
    made = {label: _made(label, spec, hidden) for label, spec in _labelled(rules).items()}
    for rule in made.values():  # any refusal comes before the first run
        jax.eval_shape(checked_rule(rule, sizes, None).init, jax.random.key(0), sizes)
    if isinstance(sizes, Examples):
        budget = equal_budget(sizes, budget)
    tables: list[pd.DataFrame] = []
    for index, (label, rule) in enumerate(made.items()):

        def show(_: Runs, share: float, index: int = index, label: str = label) -> None:
            if progress is not None:
                progress(label, (index + share) / len(made))

        try:
            runs = train_seeds(
                task,
                rule,
                seeds=seeds,
                seed=seed,
                budget=budget,
                validation=validation,
                history=history,
                progress=show,
            )
        except KeyboardInterrupt:  # while compiling
            if not tables:
                raise
            break
        table = tabulate(runs).assign(settings=" ".join(_settings(rule, sizes)))
        if isinstance(sizes, Examples):
            losses, lengths = _judge(
                jax.tree_util.Partial(task) if callable(task) else task,
                validation,
                runs.seeds,
                runs.results.net,
            )
            table = table.assign(
                held_out_loss=np.asarray(losses, float),
                steps=table.iterations * np.asarray(lengths, float),
            )
        table.insert(0, "rule", label)
        tables.append(table)
        if runs.interrupted:
            break
    return pd.concat(tables, ignore_index=True)


def equal_budget(task: Examples, budget: Budget | None = None) -> Budget:
    """A budget that leaves no gap for a rule's own choice to fill."""
    budget = budget or Budget()
    if is_stream(task) and budget.iterations is None and budget.presentations is None:
        # Some rules show whole streams and some show stretches, so presentations don't compare.
        budget = budget.replace(iterations=min(max(stream_passes(task), 10), 100))
    passes = PASSES[task.family] * task.count
    presentations = passes if budget.iterations is None else 1e30
    iterations = budget.presentations or passes  # ends a rule that reports no presentations
    most = min(int(iterations), MAX_ITERATIONS)  # type: ignore[arg-type]
    return budget.over(
        Budget(iterations=most, presentations=presentations, patience=MAX_ITERATIONS)
    )


@jax.jit
def _judge(task: TaskSource, validation: Task | None, seeds: Array, nets: Net) -> tuple[Array, ...]:
    """Each seed's held-out loss, and the steps of its task's examples."""

    def one(run: tuple[Array, Net]) -> tuple[Array, ...]:
        own = cast(Examples, task_of(jax.random.key(run[0]), task))
        held_out = own if validation is None else validation
        loss = mean_loss(held_out, run[1]) if isinstance(held_out, Examples) else jnp.nan
        steps = sum(part.episodes(1, 1).lengths.sum() for part in own.parts)
        return jnp.float32(loss), jnp.float32(steps)

    return jax.lax.map(one, (seeds, nets))


def _settings(rule: object, task: Task) -> Iterator[str]:
    """As `name=value`, with the defaults filled in, and those of any rule that is wrapped."""
    if hasattr(rule, "options"):
        rule = rule.options(task)
    idle = SETTLING if isinstance(task, Examples) and not task.settles else ()
    for name, value in vars(rule).items():
        if isinstance(value, Rule):
            yield from _settings(value, task)
        elif value is not None and name not in idle:
            yield f"{name}={_in_a_word(value)}"


def _in_a_word(value: object) -> str:
    if isinstance(value, float) or getattr(value, "shape", None) == ():
        return f"{value:.4g}"
    if isinstance(value, str | int | tuple):
        return str(value).replace(" ", "")
    size = f"({value.features})".replace(" ", "") if hasattr(value, "features") else ""
    return getattr(value, "__name__", type(value).__name__ + size)


def _labelled(rules: Sequence[str | Rule] | Mapping[str, RuleSpec]) -> Mapping[str, RuleSpec]:
    if not isinstance(rules, Mapping):
        names = {kind: name for name, kind in RULES.items()}
        listed = [rules] if isinstance(rules, str | Rule) else rules
        labels = [r if isinstance(r, str) else names.get(type(r), type(r).__name__) for r in listed]
        if len(set(labels)) < len(labels):
            raise InputError("a rule is named twice: give each a label of its own")
        rules = dict(zip(labels, listed, strict=True))
    if not rules:
        raise InputError("name at least one rule to compare")
    return rules


def _made(label: str, spec: RuleSpec, hidden: int | None) -> Rule:
    if isinstance(spec, Mapping):
        settings = dict(spec)
        if names_cell_class(settings.get("cell")):
            settings.setdefault("hidden", hidden)
        rule = make_rule(settings.pop("rule", label), **settings)
    else:
        rule = make_rule(spec) if isinstance(spec, str) else spec
    own = getattr(rule, "hidden", None)
    keeps_default = own is not None and own == getattr(type(rule), "hidden", None)
    if keeps_default and hidden not in (None, own):
        message = f"{label} keeps its default of {own} hidden neurons: give it hidden={hidden} too"
        warnings.warn(message, InputWarning, stacklevel=2)
    return rule.sized(hidden)
