"""Section 4, "Trajectory modification": a trial pass, a selection, and the pass that counts."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from tramjax.arrays import largest, repeat, row, with_row
from tramjax.nets.binary import BinaryNet, Input, State, Trajectory
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.flips import is_hidden, judge_flips

PerNeuron = Float[Array, " neurons"]


def trial_pass(
    net: BinaryNet, x: Input, target: Trajectory, options: Options, axis_name: str | None = None
) -> tuple[PerNeuron, PerNeuron]:
    """Each neuron's gain (Eq. 27) and `|field|`, summed back from the stable state to step 1.

    At each step the neurons with the best gain so far are flipped, but only in thought. Under
    `vmap` over patterns, `axis_name` ranks them by their sum over all patterns.
    """
    # Patterns that are ranked together must walk back in step.
    last = target.end - 1 if axis_name is None else jnp.int32(net.horizon - 1)
    Carry = tuple[State, PerNeuron, PerNeuron]

    def back(done: Array, carry: Carry) -> Carry:
        following, gain, activation = carry
        t = last - done
        state, reached = row(target.states, t), t < target.end
        flips = judge_flips(net, x, state, following, options)
        gain += jnp.where(reached & (options.count_unwanted | flips.wanted), flips.gain, 0)
        activation += jnp.where(reached, jnp.abs(net.field(row(target.states, t - 1), x)), 0)
        ranked = gain if axis_name is None else lax.psum(gain, axis_name)
        chosen = _best(net, ranked, _considered(net, options), options) & flips.wanted
        return jnp.where(reached, jnp.where(chosen, -state, state), following), gain, activation

    zeros = jnp.zeros_like(target.endpoint)
    _, gain, activation = repeat(last, back, (target.endpoint, zeros, zeros))
    return gain, activation


def select_neurons(
    net: BinaryNet, gain: PerNeuron, activation: PerNeuron, options: Options
) -> Bool[Array, " neurons"]:
    """The neurons to flip, from the trial passes' results summed over the wrong patterns."""
    if options.selection == "gain":
        return _best(net, gain, options.selected, options)
    considered = _best(net, gain, max(_considered(net, options), options.selected), options)
    return considered & largest(jnp.where(considered, -activation, -jnp.inf), options.selected)


def modify_trajectory(
    net: BinaryNet,
    x: Input,
    target: Trajectory,
    selected: Bool[Array, " neurons"],
    options: Options,
) -> tuple[Trajectory, Int[Array, ""]]:
    """Walk back, flipping the selected neurons where Eq. 28 opposes them; count changed steps."""

    def back(done: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states, changed = carry
        t = target.end - 1 - done
        state = row(states, t)
        chosen = selected & judge_flips(net, x, state, row(states, t + 1), options).wanted
        return with_row(states, t, jnp.where(chosen, -state, state)), changed + chosen.any()

    states, changed = repeat(target.end - 1, back, (target.states, jnp.int32(0)))
    return target.replace(states=states), changed


def _considered(net: BinaryNet, options: Options) -> int:
    return options.considered or max(net.hidden // 3, 1)


def _best(net: BinaryNet, gain: PerNeuron, count: int, options: Options) -> Bool[Array, " neurons"]:
    eligible = is_hidden(net) | options.select_outputs
    return eligible & largest(jnp.where(eligible, gain, -jnp.inf), count)
