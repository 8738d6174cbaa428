"""From a rule's `optimiser` and `rate` to an optax optimiser.

optax is imported only where it is used, since that is slow and TRAM has no need of it.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, PyTree

from tramjax.errors import InputError
from tramjax.nets.base import Net

Factory = Callable[..., PyTree]


@dataclasses.dataclass(frozen=True)
class _AtRate:
    """A factory that looks at its rate, as some schedules do, with that rate compiled in."""

    factory: Factory
    rate: float

    def __call__(self, _: object) -> PyTree:
        return self.factory(self.rate)


def checked(optimiser: str | Factory, rate: float | None) -> str | Factory:
    """The optimiser, in a form that works when the rule's rate is traced."""
    optimiser = optimiser.factory if isinstance(optimiser, _AtRate) else optimiser
    factory = _factory(optimiser)
    if rate is None or isinstance(optimiser, str):
        return optimiser
    try:
        jax.eval_shape(lambda rate: factory(rate) and None, 0.0)
    except jax.errors.ConcretizationTypeError:
        if isinstance(rate, jax.core.Tracer):
            raise InputError("this optimiser looks at its rate, so vmap can't vary that") from None
        return _AtRate(factory, float(rate))
    return optimiser


def made(optimiser: str | Factory, rate: float | None) -> PyTree:
    import optax

    return optax.with_extra_args_support(_factory(optimiser)(rate))


def first_state(optimiser: PyTree, net: Net) -> PyTree:
    """The optimiser's, after a trial of whether it can do with what a rule gives it."""

    def update(net: Net) -> PyTree:
        return optimiser.update(net, optimiser.init(net), net, value=0.0, grad=net, value_fn=size)

    def size(net: Net) -> ArrayLike:
        return sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(net))

    try:
        jax.eval_shape(update, net)
    except (AssertionError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            "the optimiser needs more than the weights, the loss and its gradient, as lookahead "
            f"and Sophia do, so a rule can't use it ({str(error)[:120]})"
        ) from error
    return optimiser.init(net)


def _factory(optimiser: str | Factory) -> Factory:
    import optax

    factory = getattr(optax, optimiser, None) if isinstance(optimiser, str) else optimiser
    if not callable(factory):
        raise InputError(
            "optimiser must be the name of an optax optimiser, or a function from a rate to one "
            f"(optax.adam, and not optax.adam(0.1)), not {str(optimiser)[:40]!r}"
        )
    return factory
