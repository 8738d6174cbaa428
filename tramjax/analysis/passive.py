"""Passive rules: while one rule trains a net, others estimate the gradient at the same net."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.analysis.comparison import RuleSpec, labelled, rule_of
from tramjax.analysis.gradients import weight_groups
from tramjax.errors import InputError, field_types
from tramjax.nets.base import Net
from tramjax.records import altered, flattened
from tramjax.rules.base import Budget, Rule
from tramjax.rules.gradient.unrolled import Bptt
from tramjax.rules.online.estimates import TruncatedBptt
from tramjax.rules.online.loop import Carry, OnlineRule, Window
from tramjax.rules.wrappers import Attempt
from tramjax.tasks.base import Episodes, Examples, Loss
from tramjax.tasks.stepwise import longest
from tramjax.training.driver import checked_rule
from tramjax.training.seeds import train_seeds


def alignment(
    task: Examples,
    rules: Sequence[str | Rule] | Mapping[str, RuleSpec],
    *,
    hidden: int | None = None,
    seeds: int = 1,
    seed: int = 0,
    budget: Budget | None = None,
    init: Net | None = None,
    history: int = 50,
) -> pd.DataFrame:
    """Return the cosine between each pair of rules' estimates, while the first trains the net.

    The others are passive: they see the same net and steps, and change nothing. Each row is the
    mean over the updates since the row before, of one `pair` and seed. Its columns of cosines are
    those of `gradient_agreement`, and `plots.alignment` draws them. The run never restarts.

    The rules are online ones or `bptt`, and the arguments are as for `compare`.
    """
    made = {label: rule_of(label, spec, hidden) for label, spec in labelled(rules).items()}
    if len(made) < 2 or not all(isinstance(rule, OnlineRule | Bptt) for rule in made.values()):
        raise InputError("name two or more rules, each of them online and following a gradient")
    trainer: Any = checked_rule(next(iter(made.values())), task, init).options(task)
    every, key = vars(trainer).get("every") or longest(task), jax.random.key(seed)
    each: PyTree = [
        TruncatedBptt(depth=longest(task)) if isinstance(r, Bptt) else r for r in made.values()
    ]
    groups = weight_groups(trainer.first_net(key, task, init))
    shared: PyTree = {
        name: vars(trainer)[name] for name in vars(trainer).keys() & field_types(OnlineRule)
    }
    rule = _Alongside(
        **shared | {"every": every, "restart_after": 0},
        rules=tuple(altered(rule, {"every": every}) for rule in each),
        groups=jnp.asarray(np.stack(list(groups.values())), jnp.float32),
    )
    how: PyTree = {"budget": budget or trainer.budget(task), "init": init, "history": history + 1}
    runs = train_seeds(task, rule, seeds=seeds, seed=seed, **how)
    kept: Any = runs.results.history
    sums, counts = (np.diff(kept.recorded[name], axis=1) for name in ("cosines", "updates"))
    means = sums / np.where(counts > 0, counts, np.nan)
    steps, labels = int(task.total_steps), list(made)
    rows = [
        {"run": run, "seed": seed + run, "steps": steps * float(kept.iteration[run, row + 1])}
        | {"rule": labels[a], "other": labels[b], "pair": f"{labels[a]} and {labels[b]}"}
        | dict(zip(groups, means[run, row, :, a, b], strict=True))
        for run, row in np.argwhere(kept.iteration[:, 1:] >= 0)
        for a, b in itertools.combinations(range(len(labels)), 2)
    ]
    return pd.DataFrame(rows)


class _Alongside(OnlineRule):
    """A rule that learns as the first of `rules` does, and sums the cosines of their estimates."""

    rules: tuple[OnlineRule, ...]
    groups: Float[Array, "groups weights"]

    def first_memory(self, key: PRNGKeyArray, net: Net) -> PyTree:
        memories = [rule.first_memory(_own(key, n), net) for n, rule in enumerate(self.rules)]
        zeros = jnp.zeros((len(self.groups), *[len(self.rules)] * 2), jnp.float32)
        return memories, {"cosines": zeros, "updates": zeros}

    def begin(self, net: Net, episodes: Episodes) -> PyTree:
        return [rule.begin(net, episodes) for rule in self.rules]

    def window(
        self, net: Net, memory: PyTree, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
    ) -> PyTree:
        (memories, sums), rules = memory, enumerate(self.rules)
        each = [r.window(net, memories[n], carry[n], window, loss, _own(key, n)) for n, r in rules]
        found, carries, memories = map(list, zip(*each, strict=True))
        vectors = jnp.float32(jnp.stack([flattened(gradient)[0] for _, gradient in found]))
        products = jnp.einsum("gw,aw,bw->gab", self.groups, vectors, vectors, precision="highest")
        lengths = jnp.sqrt(jnp.diagonal(products, axis1=1, axis2=2))
        scale = lengths[:, :, None] * lengths[:, None, :]
        new = {"cosines": jnp.where(scale > 0, products / scale, 0), "updates": scale > 0}
        return found[0], carries, (memories, jax.tree.map(jnp.add, sums, new))

    def recorded(self, state: Attempt) -> dict[str, Array]:
        return state.inner.memory[1]


def _own(key: PRNGKeyArray, number: int) -> PRNGKeyArray:
    """Return a rule's key. The rule that trains keeps the run's, so it learns as it would alone."""
    return draws.subkey(key, 2**29 + number) if number else key
