import jax
import jax.numpy as jnp
import numpy as np

import tramjax as tj


def key(seed=0):
    return jax.random.key(seed)


def keys(count):
    return jax.vmap(jax.random.key)(jnp.arange(count))


def net_of(recurrent, input, bias, outputs=1, **more):
    arrays = {"recurrent": recurrent, "input": input, "bias": bias, "start": [-1] * len(bias)}
    return tj.nets.BinaryNet(
        **{k: jnp.array(v, jnp.float32) for k, v in arrays.items()}, outputs=outputs, **more
    )


def assert_same(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)
