"""Section 4, "Definition of stable states" and "Definition of stable state position"."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import largest, matvec
from tramjax.nets.binary import BinaryNet, Input, State, Trajectory
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.flips import is_hidden, judge_flips


def define_stable_state(
    net: BinaryNet, x: Input, y: Float[Array, " outputs"], endpoint: State, options: Options
) -> tuple[State, Int[Array, ""]]:
    """A state with outputs `y` that is nearly its own successor, and the rounds that changed it.

    Each round flips the hidden neurons that Eq. 28 opposes. A neuron flips again only for a
    better gain than last time, and as gains take finitely many values, the rounds end.
    """
    direction = 1 if options.repeat_flip == "higher-gain" else -1
    most_rounds = (
        jnp.iinfo(jnp.int32).max if options.stable_rounds is None else options.stable_rounds
    )
    Carry = tuple[State, Array, Array, Array]

    def flip_round(carry: Carry) -> Carry:
        state, to_beat, rounds, _ = carry
        flips = judge_flips(net, x, state, state, options)
        chosen = is_hidden(net) & flips.wanted & (direction * flips.gain > to_beat)
        if options.stable_flips is not None:
            cheapness = flips.pull / (1 + jnp.abs(flips.field))
            merit = flips.gain if options.flip_rank == "gain" else cheapness
            chosen &= largest(jnp.where(is_hidden(net), merit, -jnp.inf), options.stable_flips)
        to_beat = jnp.where(chosen, direction * flips.gain, to_beat)
        return jnp.where(chosen, -state, state), to_beat, rounds + chosen.any(), chosen.any()

    state = jnp.concatenate([endpoint[: net.hidden], y])  # Eq. 10
    state, _, rounds, _ = lax.while_loop(
        lambda carry: carry[3] & (carry[2] < most_rounds),
        flip_round,
        (state, jnp.full_like(state, -jnp.inf), jnp.int32(0), jnp.bool_(True)),
    )
    return state, rounds


def place_stable_state(
    key: PRNGKeyArray, net: BinaryNet, actual: Trajectory, stable: State, options: Options
) -> Trajectory:
    """The actual trajectory, cut at a step from 1 to its end, and then resting in `stable`."""
    times = jnp.arange(len(actual.states), dtype=jnp.int32)
    if options.placement == "random":
        end = 1 + draws.below(draws.bits(key, 1)[0], actual.end)
    else:
        # sum_i u_i(t + 1) v_i(T), less the input's share, which is the same at every step
        likeness = matvec(actual.states, matvec(net.recurrent.T, stable))
        end = 1 + jnp.argmax(jnp.where(times < actual.end, likeness, -jnp.inf)).astype(jnp.int32)
    states = jnp.where((times >= end)[:, None], stable[None, :], actual.states)
    return Trajectory(states=states, end=end, stable=jnp.bool_(True))
