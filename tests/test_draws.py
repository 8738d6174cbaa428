import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from tests.helpers import key, keys
from tramjax import draws


def test_values_are_uniform_and_unrelated_across_neighbouring_seeds():
    values = np.array(jax.vmap(lambda k: draws.uniform(k, (40,)))(keys(5000)))
    assert stats.kstest(values.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.001
    assert abs(np.corrcoef(np.hstack([values[:-1], values[1:]]).T) - np.eye(80)).max() < 0.07


def test_subkeys_differ():
    subkeys = jax.vmap(lambda k: jax.vmap(lambda i: draws.subkey(k, i))(jnp.arange(300)))(keys(300))
    assert len(np.unique(jax.random.key_data(subkeys).reshape(-1, 2), axis=0)) == 300**2


def test_every_order_of_the_kept_patterns_is_equally_likely():
    kept = jnp.array([True, False, True, True, True])
    orders = jax.vmap(lambda i: draws.shuffled(draws.bits(draws.subkey(key(), i), 5), kept))(
        jnp.arange(12000)
    )
    found, counts = np.unique(orders[:, :4], axis=0, return_counts=True)
    assert len(found) == 24 and (np.sort(found) == [0, 2, 3, 4]).all()
    assert stats.chisquare(counts).pvalue > 0.001
