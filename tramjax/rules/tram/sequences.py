"""TRAM for output trajectories, which the paper's introduction proposes and doesn't try.

There is no stable state to define: the targets at each step take its place. Each sequence gets a
new target trajectory when it is presented, and Eq. 22 is applied along it at once.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matvec, repeat, row, tally, with_row
from tramjax.execution import Execution
from tramjax.nets.base import Net, sign
from tramjax.nets.binary import on_grid
from tramjax.nets.weights import Mask, SequenceNet, Weights
from tramjax.records import Record, static
from tramjax.rules.base import TUNED, Budget, Cost, Settings, fastest_form, filled, weight_count
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.procedure import (
    Procedure,
    Ranges,
    cheapest,
    decayed,
    first_net,
    mismatch,
    state_change,
    weight_change,
)
from tramjax.rules.wrappers import Attempt, with_noise
from tramjax.tasks.stepwise import Sequences

FEWEST_PASSES = 60


class _Layers(Record):
    """The weights, in the form that the inner loops are quickest with. Rows are sources."""

    hidden: Float[Array, "hidden+inputs+1 hidden"]
    output: Float[Array, "outputs hidden+1"]


class TramSymbols(Procedure[Sequences]):
    """Many short attempts. Correcting only a sequence's first mistake lets a net learn to count."""

    name: ClassVar[str] = "tram-symbols"
    title: ClassVar[str] = "sequences of bits or symbols"
    takes: ClassVar[tuple[str, ...]] = ("sequences",)
    ranges: ClassVar[Ranges] = TramPaper.ranges | {"step_flips": (0, 4096), "walk_back": (0, 1)}

    rate: float = TUNED
    """Eta of Eq. 22: the learning rate."""
    sweeps: int = TUNED
    """The sweeps over the sequences in one iteration."""
    step_flips: int = static(default=TUNED)
    """The most hidden neurons that flip at one step."""
    walk_back: float = 0.5
    """The probability that a step is modified to help the next one: the trajectory pass."""
    first_error: bool | None = None
    """Train a sequence only up to its first wrong step; by default, in every other attempt."""
    margin: float = 2.0
    """The field by which Eq. 22 makes an output meet its target."""
    hidden_margin: float = 0.5
    """The field by which Eq. 22 makes a hidden neuron meet its target."""
    decay: float = 0.02
    """The share by which all weights shrink before each iteration's sweeps."""
    noise: float | None = None
    """The standard deviation of Gaussian noise added to the inputs, anew in each iteration."""
    restart_after: int = 30
    """Draw new weights after this many iterations without fewer mistakes; 0 for never."""
    train_hidden: bool = static(default=True)
    """False leaves the hidden weights random: the control that shows what width alone gives."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""

    def defaults(self, task: Sequences) -> Settings:
        return {
            "rate": 0.4 / max(self.hidden, 8),
            "sweeps": min(max(192 // task.count, 1), 12),
            "step_flips": max(1, self.hidden // 16),
        }

    def budget(self, task: Sequences) -> Budget:
        steps = sum(part.scored.size for part in task.parts) / task.count
        share = min(1, 16 / steps) * min(1, 128 / weight_count(task, self.hidden))
        return Budget(iterations=20_000, presentations=max(2e6 * share, FEWEST_PASSES * task.count))

    def execution(self, task: Sequences) -> Execution:
        return fastest_form(task, self.hidden)

    def init(self, key: PRNGKeyArray, task: Sequences, net: Net | None = None) -> Attempt:
        hidden = self.options(task).hidden
        form = {"start": -1.0, "recurrent_scale": 0.5 * math.sqrt(8 / max(hidden, 8))}
        return Attempt.begin(first_net(SequenceNet, key, task, hidden, net, self.mask, **form))

    def step(self, key: PRNGKeyArray, state: Attempt, task: Sequences) -> tuple[Attempt, Cost]:
        state, cost = state.renewed(key, self.restart_after, lambda k: self.init(k, task).net)
        rule = filled(self.options(task), {"first_error": state.number % 2 == 0})
        rule = rule if self.train_hidden else rule.replace(step_flips=0)
        net, wrong = decayed(state.inner, self.decay, self.train_hidden), jnp.int32(0)
        for index, part in enumerate(with_noise(key, task, self.noise).parts):
            net, mistakes, work = _sweeps(draws.subkey(key, 2 + 2 * index), net, part, rule)
            wrong, cost = wrong + mistakes, cost + work
        return state.after(net, wrong), cost


def _sweeps(
    key: PRNGKeyArray, net: SequenceNet, task: Sequences, rule: TramSymbols
) -> tuple[SequenceNet, Array, Cost]:
    """Sweep R times. Return the net, the last sweep's count of wrong sequences, and the cost."""
    count, allowed = tally(task.mask), _layers(net.map_weights(jnp.ones_like).masked(rule.mask))
    allowed = allowed.replace(hidden=rule.train_hidden * allowed.hidden)
    rates = jax.tree.map(lambda a: on_grid(2 * rule.rate * a), allowed)
    start = net.start[: net.hidden]

    def sweep(done: Array, carry: tuple[_Layers, Array, Array]) -> tuple[_Layers, Array, Array]:
        sweep_key = draws.subkey(key, done)
        order = draws.shuffled(draws.bits(sweep_key, len(task.mask)), task.mask)

        def present(n: Array, carry: tuple[_Layers, Array, Array]) -> tuple[_Layers, Array, Array]:
            sequence = row((task.inputs, task.targets, task.scored, task.lengths), row(order, n))
            layers, wrong, work = _present(
                draws.subkey(sweep_key, n), carry[0], rates, start, sequence, rule
            )
            return layers, carry[1] + wrong, carry[2] + work

        return repeat(count, present, (carry[0], jnp.int32(0), carry[2]))

    layers, wrong, work = repeat(
        rule.sweeps, sweep, (_layers(net), jnp.int32(0), jnp.zeros(3, jnp.int32))
    )
    h = net.hidden
    net = net.replace(
        recurrent=jnp.pad(
            jnp.vstack([layers.hidden[:h].T, layers.output[:, :h]]), ((0, 0), (0, net.outputs))
        ),
        input=jnp.pad(layers.hidden[h:-1].T, ((0, net.outputs), (0, 0))),
        bias=jnp.concatenate([layers.hidden[-1], layers.output[:, -1]]),
    )
    flipped, changes, steps = work
    cost = Cost(
        learning_steps=flipped + changes,
        presentations=rule.sweeps * count,
        neuron_updates=jnp.float32(steps) * net.bias.size,
        updates=changes,
    )
    return net, wrong, cost


def _layers(net: Weights) -> _Layers:
    h = net.hidden
    return _Layers(
        hidden=jnp.column_stack([net.recurrent[:h, :h], net.input[:h], net.bias[:h]]).T,
        output=jnp.column_stack([net.recurrent[h:, :h], net.bias[h:]]),
    )


def _present(
    key: PRNGKeyArray,
    layers: _Layers,
    rates: _Layers,
    start: Array,
    sequence: PyTree,
    rule: TramSymbols,
) -> tuple[_Layers, Array, Array]:
    """Train on one sequence. Return the weights, whether it was wrong, and counts of the work.

    The counts are of flips, weight changes and steps.
    """
    inputs, targets, scored, length = sequence
    h, one = start.size, jnp.ones(1, jnp.float32)

    def sources(state: Array, t: Array) -> Array:
        return jnp.concatenate([state, row(inputs, t), one])

    def output_error(layers: _Layers, state: Array, t: Array, margin: ArrayLike = 0) -> Array:
        y, field = row(targets, t), matvec(layers.output, jnp.append(state, one))
        return jnp.where(row(scored, t), mismatch(field, y, margin) / 2, 0)

    # Run. `states[t]` is the state before input t, and `fields[t]` gave rise to `states[t + 1]`.
    def run(carry: PyTree) -> PyTree:
        t, wrong, states, fields = carry
        field = matvec(layers.hidden.T, sources(row(states, t), t))
        wrong |= output_error(layers, sign(field), t).any()
        return t + 1, wrong, with_row(states, t + 1, sign(field)), with_row(fields, t, field)

    blank = jnp.broadcast_to(start, (len(inputs) + 1, h))
    end, wrong, states, fields = lax.while_loop(
        lambda carry: (carry[0] < length) & ~(carry[1] & rule.first_error),
        run,
        (jnp.int32(0), jnp.bool_(False), blank, blank),
    )

    # Walk back, flipping where Eq. 23 opposes a neuron on behalf of the outputs or the next step.
    heeded = draws.uniform(key, (len(inputs),)) < 2 * rule.walk_back - 1

    def back(done: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        edited, unmet, changes = carry  # only written to, or XLA would copy it at every step
        t = end - 1 - done
        state, field = row(states, t + 1), row(fields, t)
        change = state_change(layers.output[:, :h], output_error(layers, state, t))
        change += jnp.where(row(heeded, t), state_change(layers.hidden[:h].T, unmet), 0)
        flips = cheapest(-change * state, field, rule.step_flips)
        state = jnp.where(flips, -state, state)
        return with_row(edited, t + 1, state), jnp.where(flips, state, 0), changes + flips.any()

    walked = jnp.where(wrong, end, 0)
    edited, _, flipped = repeat(walked, back, (states, jnp.zeros_like(start), jnp.int32(0)))

    def fit(t: Array, carry: tuple[_Layers, Array]) -> tuple[_Layers, Array]:
        layers, changes = carry
        seen, target = sources(row(edited, t), t), row(edited, t + 1)
        inner = mismatch(matvec(layers.hidden.T, seen), target, rule.hidden_margin) / 2
        outer = output_error(layers, target, t, rule.margin)
        return _Layers(
            hidden=layers.hidden + rates.hidden * weight_change(seen, inner),
            output=layers.output + rates.output * weight_change(outer, jnp.append(target, one)),
        ), changes + (inner.any() | outer.any())

    layers, changes = repeat(end, fit, (layers, jnp.int32(0)))
    return layers, wrong, jnp.stack([flipped, changes, 2 * end + walked])
