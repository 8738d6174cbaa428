"""Seeded runs of every rule, with all settings given, so that no new default moves them."""

import functools

import jax
import numpy as np

import tramjax as tj

PARITY = tj.tasks.parity(3)
SMOOTH = {"rate": 0.05, "input_scale": 1.0, "recurrent_scale": 0.5, "decay": 0, "restart_after": 0}
SMOOTH |= {"batch": 0, "noise": 0}
GRADIENT_RULES = ("neumann", "jacobian-free", "bptt", "truncated-bptt", "rtrl", "boltzmann")
CASES = {
    "paper on parity": (tj.tasks.parity(5), "tram", {"preset": "paper"}),
    "paper on a teacher": (
        functools.partial(tj.tasks.teacher, inputs=6, hidden=3, outputs=2),
        "tram",
        {"preset": "paper", "decay": 0.1, "restart_after": 2, "noise": 0.25},
    ),
    "tram on a language": (tj.tasks.language("tomita5"), "tram", {"restart_after": 2}),
    "chir": (PARITY, "chir", {"hidden_sweeps": 2, "output_sweeps": 2, "restart_after": 2}),
    **{name: (PARITY, name, SMOOTH) for name in (*GRADIENT_RULES, "tram-continuous")},
    "rbp": (PARITY, "rbp", SMOOTH | {"loss": "squared"}),
    "equilibrium": (PARITY, "equilibrium", SMOOTH | {"nudge": 0.1}),
    "straight-through": (PARITY, "straight-through", SMOOTH | {"stability": 0.1}),
    "bptt on sequences": (tj.tasks.sequences([[1, -1, 1]], [[1, 1, -1]]), "bptt", SMOOTH),
}


def weights_after(name, **more):
    """All weights of the last net, after eight iterations."""
    source, rule, settings = CASES[name]
    rule, key = tj.rules.make_rule(rule, hidden=3, **settings | more), jax.random.key(1)
    task = tj.training.task_of(key, source)

    @jax.jit
    def run(key):
        def step(state, key):
            return rule.step(key, state, task)[0], None

        return rule.net(jax.lax.scan(step, rule.init(key, task), jax.random.split(key, 8))[0])

    net = run(key)
    return np.column_stack([net.recurrent, net.input, net.bias]).ravel()


def paper_costs():
    """Iterations and learning steps of whole runs, through the driver."""
    rule = tj.rules.Tram(hidden=3, preset="paper")
    results = tj.train_seeds(tj.tasks.parity(4), rule, seeds=20).results
    return [results.iterations.tolist(), results.cost.learning_steps.tolist()]
