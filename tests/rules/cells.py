"""Cells such as a user might bring."""

import flax.linen as nn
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
