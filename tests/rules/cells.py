"""Cells such as a user might bring."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class TwoSpeeds(nn.RNNCellBase):
    """Its state is a dict, and it has a collection that is not learnt."""

    features: int = 4

    @nn.compact
    def __call__(self, carry, x):
        gain = self.variable("constants", "gain", lambda: jnp.full(self.features, 0.5)).value
        seen = jnp.concatenate([x, gain * carry["fast"], gain * carry["slow"].ravel()])
        fast = jnp.tanh(nn.Dense(self.features)(seen))
        return {"fast": fast, "slow": (carry["slow"] + fast.reshape(2, -1)) / 2}, fast

    def initialize_carry(self, rng, input_shape):
        return {"fast": jnp.zeros(self.features), "slow": jnp.zeros((2, self.features // 2))}

    @property
    def num_feature_axes(self):
        return 1


class Batched(nn.RNNCellBase):
    """It counts on a batch axis."""

    num_feature_axes = 1

    @nn.compact
    def __call__(self, carry, x):
        seen = self.thinned(jnp.concatenate([x, carry], axis=1))
        return (nn.tanh(nn.Dense(3)(seen)),) * 2

    def thinned(self, values):
        return values

    def initialize_carry(self, rng, input_shape):
        return jnp.zeros((input_shape[0], 3))


class Dropping(Batched):
    def thinned(self, values):
        return nn.Dropout(0.3)(values, deterministic=False)


class Stack(nn.RNNCellBase):
    """A dense layer, and then layers of minGRUs, whose units are not linked to each other."""

    sizes: tuple = (4, 3)
    num_feature_axes = 1

    @nn.compact
    def __call__(self, carry, x):
        x, states = jnp.tanh(nn.Dense(3, name="first")(x)), []
        for number, state in enumerate(carry):
            gate, value = jnp.split(nn.Dense(2 * state.size, name=f"layer{number}")(x), 2)
            states.append(x := state + nn.sigmoid(gate) * (value - state))
        return tuple(states), x

    def initialize_carry(self, rng, input_shape):
        return tuple(jnp.zeros(size) for size in self.sizes)


@jax.custom_jvp
def spike(v):
    return jnp.float32(v > 0)


spike.defjvps(lambda tangent, _, v: tangent * 0.3 * jnp.maximum(1 - abs(v), 0))


class Spiking(nn.RNNCellBase):
    """Adaptive neurons under a leaky readout."""

    outputs: int = 2
    num_feature_axes = 1

    @nn.compact
    def __call__(self, carry, x):
        v, a, z, y = carry
        v = 0.8 * v + nn.Dense(4, name="input")(x) + nn.Dense(4, False, name="recurrent")(z)
        a = 0.9 * a + z
        z = spike(v - 0.5 - 0.3 * a)
        y = 0.7 * y + nn.Dense(self.outputs, name="leaky")(z)
        return (v, a, z, y), y

    def initialize_carry(self, rng, input_shape):
        return *[jnp.zeros(4)] * 3, jnp.zeros(self.outputs)
