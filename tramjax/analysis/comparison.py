"""Several rules on the same task, from the same weights, with the same examples and budget."""

from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from tramjax.analysis.held_out import held_out_columns
from tramjax.analysis.tables import tabulate
from tramjax.errors import InputError, warn
from tramjax.io.coding.dataset import Dataset
from tramjax.nets.base import Net
from tramjax.rules.base import MAX_ITERATIONS, Budget, Rule
from tramjax.rules.defaults import stream_passes
from tramjax.rules.registry import NAMED, make_rule, names_cell_class
from tramjax.tasks.base import Examples, Task
from tramjax.training.driver import TaskSource, check_alike, checked_rule, task_of
from tramjax.training.history import Probe
from tramjax.training.seeds import Runs, train_seeds

RuleSpec = str | Rule | Mapping[str, PyTree]
PASSES = {"logic": 5000, "samples": 150, "sequences": 3000, "streams": 3000, "memories": 300}
FEWEST_PASSES = 10


def compare(
    task: TaskSource | Dataset,
    rules: Sequence[str | Rule] | Mapping[str, RuleSpec],
    *,
    hidden: int | None = None,
    seeds: int = 20,
    seed: int = 0,
    budget: Budget | None = None,
    validation: Task | None = None,
    test: Task | None = None,
    init: Net | None = None,
    history: int = 0,
    record: Probe | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> pd.DataFrame:
    """Return a row for each rule and seed, which `analysis.summarise(table, "rule")` sums up.

    The guide to the rules explains the columns. Ctrl-C returns the rows so far.

    Args:
        task: a task, or a function from a key to one. A dataset gives its own training set,
            validation set and test set.
        rules: names or rules. Or a mapping from labels to names, rules or settings, such as
            `{"rbp": {"rate": 0.1}, "mine": MyRule(), "old": {"rule": "tram", "preset": "paper"}}`.
        hidden: hidden neurons, for each rule that has not been given its own number.
        seeds: how many runs of each rule.
        seed: the first run's seed.
        budget: the same for every rule. By default it is a number of passes over the examples.
        validation: the validation set, by which each run's best net is chosen.
        test: the test set, which gives the `held_out` columns. A fresh task needs
            none, since each seed draws its own. Without either, those columns are empty.
        init: the net from which every run starts, in place of each seed's own.
        history: how many checks of each run to keep, for `analysis.histories` and `plots.curves`.
        record: a function from a net to a dict of arrays, which those checks keep.
        progress: called with the current label and the share of the whole that is done.
    """
    if isinstance(task, Dataset):
        task, own_validation, own_test = task.split(is_tested=test is not None)
        validation = validation or own_validation
        test = own_test if test is None else test
        if test is None and task.family != "logic":
            warn("the data are too few for a test set, so the held_out columns are empty")
    sizes = jax.eval_shape(lambda: task_of(jax.random.key(0), task))
    check_alike(sizes, test, "test")
    if test is not None and (test is task or test is validation):
        raise InputError("test must be a task of its own, with examples that no run is given")
    specs = labelled(rules).items()
    made = {label: checked_rule(rule_of(label, spec, hidden), sizes, init) for label, spec in specs}
    nets = _first_nets(made, task, init)  # so any refusal comes before the first run
    is_open = budget is None or (budget.iterations is None and budget.presentations is None)
    tables: list[pd.DataFrame] = []
    for index, (label, rule) in enumerate(made.items()):

        def show(_: Runs, share: float, index: int = index, label: str = label) -> None:
            if progress is not None:
                progress(label, (index + share) / len(made))

        keeps_own = is_open and rule.has_schedule(sizes)
        limits = budget if keeps_own else equal_budget(sizes, budget)
        how: PyTree = {"validation": validation, "init": init, "progress": show}
        how |= {"history": history, "record": record}
        try:
            runs = train_seeds(task, rule, seeds=seeds, seed=seed, budget=limits, **how)
        except KeyboardInterrupt:  # while compiling
            if not tables:
                raise
            break
        table = tabulate(runs).assign(net=nets[label])
        table = table.assign(**held_out_columns(runs, task, validation, test))
        if keeps_own:
            table["settings"] += f" iterations={runs.budget.iterations}"
        table.insert(0, "rule", label)
        tables.append(table)
        if runs.interrupted:
            break
    return pd.concat(tables, ignore_index=True)


def equal_budget(task: Task, budget: Budget | None = None) -> Budget:
    """Return a budget that leaves no limit to a rule's own default, except on a drawing."""
    budget = budget or Budget()
    if not isinstance(task, Examples):
        return budget
    passes = PASSES[task.family]
    if task.head.when == "each step":
        passes = min(passes, max(stream_passes(task), FEWEST_PASSES))
    presentations = passes * task.count if budget.iterations is None else 1e30
    iterations = budget.presentations or passes * task.count  # ends a rule that reports none
    most = min(int(iterations), MAX_ITERATIONS)  # type: ignore[arg-type]
    return budget.over(
        Budget(iterations=most, presentations=presentations, patience=MAX_ITERATIONS)
    )


def _first_nets(rules: dict[str, Rule], task: TaskSource, init: Net | None) -> dict[str, str]:
    """Describe each rule's first net, and name the rules that start from the same weights."""
    key, nets, words = jax.random.key(0), {}, {}
    for label, rule in rules.items():
        start = jax.jit(lambda rule, task: rule.net(rule.init(key, task, init)))
        nets[label] = jax.device_get(start(rule, task_of(key, task)))
    for label, net in nets.items():
        alike = [other for other in nets if _is_same(net, nets[other])]
        kind = f"{type(net).__name__} {getattr(net, 'sizes', '')}".strip()
        if init is not None and _is_same(net, init):
            words[label] = f"the given net ({kind}) is the start of {', '.join(alike)}"
        elif len(alike) > 1:
            words[label] = f"{', '.join(alike)} start from the same weights ({kind})"
        else:
            why = f", as it needs {rules[label].needs}" if rules[label].needs else ""
            words[label] = f"{label} starts from weights of its own ({kind}){why}"
    return words


def _is_same(net: Net, other: Net) -> bool:
    pairs = zip(jax.tree.leaves(net), jax.tree.leaves(other), strict=False)
    return type(net) is type(other) and all(
        a.shape == b.shape and np.allclose(a, b, atol=1e-6) for a, b in pairs
    )


def labelled(rules: Sequence[str | Rule] | Mapping[str, RuleSpec]) -> Mapping[str, RuleSpec]:
    if not isinstance(rules, Mapping):
        names = {kind: name for name, kind in NAMED.items()}
        listed = [rules] if isinstance(rules, str | Rule) else rules
        labels = [r if isinstance(r, str) else names.get(type(r), type(r).__name__) for r in listed]
        if len(set(labels)) < len(labels):
            raise InputError("a rule is named twice: give each a label of its own")
        rules = dict(zip(labels, listed, strict=True))
    if not rules:
        raise InputError("name at least one rule to compare")
    return rules


def rule_of(label: str, spec: RuleSpec, hidden: int | None) -> Rule:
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
        warn(f"{label} keeps its default of {own} hidden neurons: give it hidden={hidden} too")
    return rule.sized(hidden) if isinstance(rule, Rule) else rule  # `checked_rule` refuses it
