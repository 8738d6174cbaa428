import contextlib
import itertools

import jax
import jax.numpy as jnp
import numpy as np

import tramjax as tj


def key(seed=0):
    return jax.random.key(seed)


def keys(count):
    return jax.vmap(jax.random.key)(jnp.arange(count))


@contextlib.contextmanager
def compilations():
    """The names of the programs that are compiled meanwhile."""
    names = []

    def listen(event, _, fun_name=None, **__):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


def net_of(recurrent, input, bias, outputs=1, **more):
    arrays = {"recurrent": recurrent, "input": input, "bias": bias, "start": [-1] * len(bias)}
    return tj.nets.BinaryNet(
        **{k: jnp.array(v, jnp.float32) for k, v in arrays.items()}, outputs=outputs, **more
    )


def outputs_along(machine, string):
    """An automaton's outputs after each symbol."""
    states = itertools.accumulate(string, lambda s, x: machine.transitions[s][x], initial=0)
    return np.array(machine.outputs)[list(states)[1:]]


def assert_same(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)


def smooth_net(seed, **settings):
    """A contracting 3:3:2 net, in float64 if that is on."""
    settings = {
        "horizon": 2000,
        "tolerance": 1e-13 if jax.config.jax_enable_x64 else 1e-6,
    } | settings
    return tj.nets.ContinuousNet.random(
        key(seed), inputs=3, hidden=3, outputs=2, recurrent_scale=0.45, dtype=float, **settings
    )


def flat(weights):
    return np.column_stack([weights.recurrent, weights.input, weights.bias])
