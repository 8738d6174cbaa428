"""The algorithm of section 4 of the paper, in that section's order.

`Options` holds what the text leaves open, and `TramPaper` is the loop. Stages are pure functions.
"""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import (
    branch,
    diagonal,
    largest,
    map_patterns,
    matvec,
    repeat,
    row,
    sum_rows,
    tally,
    with_row,
    with_row_if,
)
from tramjax.errors import check_settings
from tramjax.execution import Execution
from tramjax.nets.base import Net, sign
from tramjax.nets.binary import (
    HORIZON,
    MAX_HORIZON,
    BinaryNet,
    Input,
    State,
    Trajectory,
    on_grid,
    settle,
)
from tramjax.nets.weights import Mask
from tramjax.records import Record, static
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_stored, fastest_form
from tramjax.rules.tram.procedure import (
    Procedure,
    Ranges,
    decayed,
    first_net,
    mismatch,
    state_change,
    weight_change,
)
from tramjax.rules.wrappers import Attempt, with_noise
from tramjax.tasks.patterns import Patterns

GUARD_SCALE = 0.1
"""The bound of the random value to which a guard resets a weight."""

PerNeuron = Float[Array, " neurons"]


class Options(Record):
    """The choices that the stages read. The defaults are the `paper` preset's."""

    # Judging flips
    emphasis: float = 3.0
    """How much more an output counts than a hidden neuron in Eq. 28."""
    energy: Literal["linear", "exact"] = static(default="linear")
    """Rate a flip by Eq. 26 (linear) or by Eq. 24 (exact)."""

    # The stable state
    stable_flips: int | None = static(default=None)
    """How many hidden neurons, the best by gain, may flip in one round; None for all."""
    repeat_flip: Literal["higher-gain", "lower-gain"] = static(default="higher-gain")
    """What a neuron needs, against its previous flip, to flip again."""
    placement: Literal["random", "similar"] = static(default="random")
    """Put the stable state at a random step, or where the fields are most like it."""

    # The trajectories
    considered: int | None = static(default=None)
    """Neurons that the trial pass may flip at each step; None for a third of the hidden ones."""
    selected: int = static(default=1)
    """Neurons that the second pass flips; 0 leaves the trajectories as they ran."""
    selection: Literal["gain", "least-activation"] = static(default="gain")
    """Select by gain, or those of the considered with the least summed `|field|`."""
    select_outputs: bool = static(default=False)
    """Let output neurons be considered and selected too."""
    trial_rank: Literal["pattern", "all-patterns"] = static(default="pattern")
    """Rank neurons in the trial pass within each pattern, or summed over all."""
    count_unwanted: bool = static(default=True)
    """Count the gains of flips that Eq. 28 doesn't ask for."""

    # The weights
    rate: float = 0.4
    """Eta of Eq. 22: the learning rate."""
    sweeps: int = 4
    """R: the most sweeps over the patterns in one iteration."""
    shuffle: bool = static(default=True)
    """Take the patterns in a new random order in each sweep."""
    adopt: bool = static(default=True)
    """Make the trajectory of a pattern that is right in a sweep its new target."""
    guards: Literal["changed", "all", "none"] = static(default="changed")
    """The neurons whose dominant self-weight or threshold is reset after a change."""
    margin: float = 0.0
    """The field by which Eq. 22 makes an output meet its target."""
    hidden_margin: float = 0.0
    """The field by which Eq. 22 makes a hidden neuron meet its target."""
    train_hidden: bool = static(default=True)
    """False leaves the hidden weights random: the control that shows what width alone gives."""

    ranges: ClassVar[Ranges] = {
        "emphasis": (0, 1e6),
        "stable_flips": (0, 4096),
        "considered": (1, 4096),
        "selected": (0, 4096),
        "rate": (2**-14, 1e6),
        "sweeps": (1, 10**6),
        "margin": (0, 1e6),
        "hidden_margin": (0, 1e6),
    }

    def __post_init__(self) -> None:
        check_settings(self, self.ranges)


class TramPaper(Procedure[Patterns], Options):
    """Give every pattern a target trajectory that ends in a stable state, and fit the weights."""

    name: ClassVar[str] = "tram-paper"
    title: ClassVar[str] = "logic and tables with the paper preset"

    sweeps: int = TUNED
    horizon: int | None = static(default=None)
    """The most steps that a pattern may take to settle: 16, or as many as a starting net has."""
    start: float = -1.0
    """Every neuron's value at step 0."""
    decay: float = 0.0
    """The share by which all weights shrink before each iteration's sweeps."""
    noise: float | None = None
    """The standard deviation of Gaussian noise added to the inputs, anew in each iteration."""
    restart_after: int = 0
    """Draw new weights after this many iterations without fewer mistakes; 0 for never."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""

    ranges: ClassVar[Ranges] = Procedure.ranges | Options.ranges
    ranges |= {"horizon": (1, MAX_HORIZON), "start": (-1, 1), "decay": (0, 1), "noise": (0, 1e6)}
    ranges |= {"restart_after": (0, 10**9)}

    def init(self, key: PRNGKeyArray, task: Patterns, net: Net | None = None) -> Attempt:
        """Run the paper's stage "Initialization"."""
        self = self.options(task)
        horizon: int = self.horizon or getattr(net, "horizon", HORIZON)
        stored = task.count * (horizon + 2) * (self.hidden + task.widths[1])
        check_stored(stored, "the target trajectories")
        form = {"start": self.start, "horizon": horizon}
        return Attempt.begin(first_net(BinaryNet, key, task, self.hidden, net, self.mask, **form))

    def step(self, key: PRNGKeyArray, state: Attempt, task: Patterns) -> tuple[Attempt, Cost]:
        """Run each of the paper's other stages once."""
        self = self.options(task)
        state, restarts = state.renewed(key, self.restart_after, lambda k: self.init(k, task).net)
        examples = with_noise(key, task, self.noise)
        choices = self if self.train_hidden else self.replace(stable_flips=0, selected=0)
        targets, wrong, cost = define_targets(draws.subkey(key, 1), state.inner, examples, choices)
        net = decayed(state.inner, self.decay, self.train_hidden)
        net, fitting = fit_weights(draws.subkey(key, 2), net, examples, targets, self, self.mask)
        return state.after(net, tally(wrong)), cost + fitting + restarts

    def defaults(self, task: Patterns) -> Settings:
        return {"sweeps": task.paper_sweeps or task.widths[0]}

    def budget(self, task: Patterns) -> Budget:
        return Budget(iterations=500)

    def execution(self, task: Patterns) -> Execution:
        return fastest_form(task, self.hidden)


# Introduction of training patterns


def define_targets(
    key: PRNGKeyArray, net: BinaryNet, task: Patterns, options: Options
) -> tuple[Trajectory, Bool[Array, " patterns"], Cost]:
    """Return each pattern's target trajectory, which patterns were wrong, and the work done.

    A right pattern's target is its actual trajectory.
    """

    def stable_target(pattern: tuple[Array, ...]) -> tuple[Trajectory, Array, Array, Array]:
        index, x, y, counts = pattern

        def run() -> tuple[Trajectory, Array, Array, Array]:
            actual = settle(net, x)
            wrong = ~is_right(net, y, actual)

            def correct() -> tuple[Trajectory, Array]:
                stable, rounds = define_stable_state(net, x, y, actual.endpoint, options)
                return place_stable_state(
                    draws.subkey(key, index), net, actual, stable, options
                ), rounds

            target, rounds = branch(wrong, correct, lambda: (actual, jnp.int32(0)))
            return target, wrong, rounds, actual.end + 1 + 2 * wrong * (rounds + 1)

        return branch(counts, run, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(run)))

    patterns = (jnp.arange(len(task.inputs), dtype=jnp.int32), task.inputs, task.targets, task.mask)
    targets, wrong, changed, passes = map_patterns(stable_target, patterns)
    if options.selected:
        walked = jnp.where(wrong, targets.end, 0)  # an end of 0 leaves nothing to walk back over
        modified, flipped = _modify_all(net, task.inputs, targets.replace(end=walked), options)
        targets = modified.replace(end=targets.end)
        changed, passes = changed + flipped, passes + 4 * wrong * (walked - 1)
    updates = jnp.float32(tally(passes)) * net.bias.size
    return targets, wrong, Cost(learning_steps=tally(changed), neuron_updates=updates)


def is_right(net: BinaryNet, y: Float[Array, " outputs"], actual: Trajectory) -> Bool[Array, ""]:
    """Return whether the whole state is stable, and every output right."""
    return actual.stable & (actual.endpoint[net.hidden :] == y).all()


# Definition of stable states


class Flips(Record):
    """The case for flipping each neuron of one state."""

    pull: Float[Array, " neurons"]
    """Eq. 28 times -v: positive where it opposes the neuron's value."""
    gain: Float[Array, " neurons"]
    """How far the next step's energy would fall."""

    @property
    def wanted(self) -> Bool[Array, " neurons"]:
        return self.pull > 0


def judge_flips(net: BinaryNet, x: Input, state: State, target: State, options: Options) -> Flips:
    """Judge each flip of `state`, v(t), by how it would help to reach `target`, tau(t + 1)."""
    field = net.field(state, x)
    emphasis = jnp.where(is_hidden(net), 1, jnp.float32(options.emphasis))
    change = state_change(net.recurrent, mismatch(field, target) * emphasis)  # Eq. 28
    if options.energy == "linear":
        gain = -2 * state * matvec(net.recurrent.T, target)  # Eq. 26: a flip is dv = -2v
    else:
        flipped = sign(field[:, None] - 2 * net.recurrent * state[None, :])  # column j: j flipped
        before, after = (sign(field) - target) ** 2, (flipped - target[:, None]) ** 2
        gain = before.sum() - after.sum(axis=0)  # Eq. 24
    return Flips(pull=-change * state, gain=gain)


def is_hidden(net: BinaryNet) -> Bool[Array, " neurons"]:
    return jnp.arange(net.bias.size) < net.hidden


def define_stable_state(
    net: BinaryNet, x: Input, y: Float[Array, " outputs"], endpoint: State, options: Options
) -> tuple[State, Int[Array, ""]]:
    """Return a state with outputs `y` that is nearly its own successor, and the rounds taken.

    Each round flips the hidden neurons that Eq. 28 opposes. A neuron flips again only for a
    better gain than last time, and as gains take finitely many values, the rounds end.
    """
    direction = 1 if options.repeat_flip == "higher-gain" else -1
    Carry = tuple[State, Array, Array, Array]

    def flip_round(carry: Carry) -> Carry:
        state, to_beat, rounds, _ = carry
        flips = judge_flips(net, x, state, state, options)
        chosen = is_hidden(net) & flips.wanted & (direction * flips.gain > to_beat)
        if options.stable_flips is not None:
            gains = jnp.where(is_hidden(net), flips.gain, -jnp.inf)
            chosen &= largest(gains, options.stable_flips)
        to_beat = jnp.where(chosen, direction * flips.gain, to_beat)
        return jnp.where(chosen, -state, state), to_beat, rounds + chosen.any(), chosen.any()

    state = jnp.concatenate([endpoint[: net.hidden], y])  # Eq. 10
    state, _, rounds, _ = lax.while_loop(
        lambda carry: carry[3],
        flip_round,
        (state, jnp.full_like(state, -jnp.inf), jnp.int32(0), jnp.bool_(True)),
    )
    return state, rounds


# Definition of stable state position


def place_stable_state(
    key: PRNGKeyArray, net: BinaryNet, actual: Trajectory, stable: State, options: Options
) -> Trajectory:
    """Cut the actual trajectory at a step from 1 to its end, and let it rest in `stable` after."""
    times = jnp.arange(len(actual.states), dtype=jnp.int32)
    if options.placement == "random":
        end = 1 + draws.below(draws.bits(key, 1)[0], actual.end)
    else:
        # sum_i u_i(t + 1) v_i(T), less the input's share, which is the same at every step
        likeness = matvec(actual.states, matvec(net.recurrent.T, stable))
        end = 1 + jnp.argmax(jnp.where(times < actual.end, likeness, -jnp.inf)).astype(jnp.int32)
    states = jnp.where((times >= end)[:, None], stable[None, :], actual.states)
    return Trajectory(states=states, end=end, stable=jnp.bool_(True))


# Trajectory modification


def _modify_all(
    net: BinaryNet, inputs: Array, targets: Trajectory, options: Options
) -> tuple[Trajectory, Array]:
    """Run a trial pass, select neurons over all patterns, and then modify the trajectories."""
    if options.trial_rank == "pattern":
        trial = map_patterns(lambda p: trial_pass(net, p[0], p[1], options), (inputs, targets))
    else:
        together = jax.vmap(
            lambda x, t: trial_pass(net, x, t, options, "pattern"), axis_name="pattern"
        )
        trial = together(inputs, targets)
    gain, activation = trial
    selected = select_neurons(net, sum_rows(gain), sum_rows(activation), options)
    return map_patterns(
        lambda p: modify_trajectory(net, p[0], p[1], selected, options), (inputs, targets)
    )


def trial_pass(
    net: BinaryNet, x: Input, target: Trajectory, options: Options, axis_name: str | None = None
) -> tuple[PerNeuron, PerNeuron]:
    """Return each neuron's gain (Eq. 27) and `|field|`, summed from the stable state to step 1.

    At each step back, the neurons with the best gain so far are flipped, on trial only. Under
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
    """Return the neurons to flip, from the trial passes' results summed over the wrong patterns."""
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


# Applying weight modification


def fit_weights(
    key: PRNGKeyArray,
    net: BinaryNet,
    task: Patterns,
    targets: Trajectory,
    options: Options,
    mask: Mask | None = None,
) -> tuple[BinaryNet, Cost]:
    """Sweep up to R times, and stop after a sweep in which every pattern was right."""
    Carry = tuple[Array, BinaryNet, Trajectory, Array, Cost]

    def again(carry: Carry) -> Carry:
        done, net, targets, _, cost = carry
        net, targets, wrong, work = sweep(
            draws.subkey(key, done), net, task, targets, options, mask
        )
        return done + 1, net, targets, wrong, cost + work

    _, net, _, _, cost = lax.while_loop(
        lambda carry: (carry[0] < options.sweeps) & (carry[3] > 0),
        again,
        (jnp.int32(0), net, targets, jnp.int32(1), Cost() + Cost()),
    )
    return net, cost


def sweep(
    key: PRNGKeyArray,
    net: BinaryNet,
    task: Patterns,
    targets: Trajectory,
    options: Options,
    mask: Mask | None = None,
) -> tuple[BinaryNet, Trajectory, Int[Array, ""], Cost]:
    """Present each pattern once. Return the net, the targets, how many were wrong, and the cost.

    A pattern that is right changes no weight, and its trajectory is adopted. A wrong one has
    Eq. 22 applied to each pair of consecutive targets, ending with (stable, stable).
    """
    bits = draws.bits(key, len(task.mask))
    order = draws.shuffled(bits, task.mask, options.shuffle)
    small = on_grid(GUARD_SCALE * ((bits & 255).astype(jnp.float32) / 127.5 - 1))
    zero = jnp.int32(0)
    done = repeat(
        tally(task.mask),
        lambda n, carry: _present(carry, task, row(order, n), row(small, n), options, mask),
        _Sweep(net=net, targets=targets, wrong=zero, changes=zero, steps=zero),
    )
    cost = Cost(
        learning_steps=done.changes,
        updates=done.changes,
        presentations=tally(task.mask),
        neuron_updates=jnp.float32(done.steps) * net.bias.size,
    )
    return done.net, done.targets, done.wrong, cost


class _Sweep(Record):
    """What a sweep carries from one pattern to the next."""

    net: BinaryNet
    targets: Trajectory
    wrong: Int[Array, ""]
    changes: Int[Array, ""]
    steps: Int[Array, ""]


def _present(
    carry: _Sweep, task: Patterns, pattern: Array, small: Array, options: Options, mask: Mask | None
) -> _Sweep:
    x, y = row((task.inputs, task.targets), pattern)
    actual = settle(carry.net, x)
    right = is_right(carry.net, y, actual)
    targets = with_row_if(right & options.adopt, carry.targets, pattern, actual)

    def fit_pair(t: Array, fitted: tuple[BinaryNet, Array]) -> tuple[BinaryNet, Array]:
        net, changes = fitted
        state, following = lax.dynamic_slice(
            targets.states, (pattern, t, 0 * t), (1, 2, net.bias.size), allow_negative_indices=False
        )[0]
        error = step_error(net, x, state, following, options)

        def change(net: BinaryNet) -> BinaryNet:
            return guard(
                perceptron(net, x, state, error, options, mask), error != 0, small, options
            )

        return lax.cond(error.any(), change, lambda net: net, net), changes + error.any()

    pairs = jnp.where(right, 0, row(targets.end, pattern) + 1)
    net, changes = repeat(pairs, fit_pair, (carry.net, carry.changes))
    return _Sweep(
        net=net,
        targets=targets,
        wrong=carry.wrong + ~right,
        changes=changes,
        steps=carry.steps + actual.end + 1 + pairs,
    )


def step_error(net: BinaryNet, x: Input, state: State, target: State, options: Options) -> State:
    """Return tau(t) - v(t) of Eq. 22, each 0 or +-2, where v(t) is the net's step from `state`."""
    field = net.field(state, x)
    margin = jnp.where(is_hidden(net), options.hidden_margin, options.margin)
    error = mismatch(field, target, margin)
    return jnp.where(is_hidden(net) & (not options.train_hidden), 0, error)


def perceptron(
    net: BinaryNet, x: Input, state: State, error: State, options: Options, mask: Mask | None = None
) -> BinaryNet:
    """Apply Eq. 22, dW_ij = eta (tau_i - v_i) v_j."""
    change = on_grid(2 * jnp.float32(options.rate)) / 2 * error  # the error is 0 or +-2
    return net.replace(
        recurrent=net.recurrent + weight_change(change, state),
        input=net.input + weight_change(change, x),
        bias=net.bias + change,
    ).masked(mask)


def guard(
    net: BinaryNet, changed: Bool[Array, " neurons"], small: Float[Array, ""], options: Options
) -> BinaryNet:
    """Reset to `small` a self-weight or threshold that outweighs the rest of its neuron's weights.

    Such a neuron could only be constant.
    """
    if options.guards == "none":
        return net
    guarded = changed if options.guards == "changed" else ~is_hidden(net) | options.train_hidden
    total = jnp.abs(net.recurrent).sum(axis=1) + jnp.abs(net.input).sum(axis=1) + jnp.abs(net.bias)
    own, threshold = (
        guarded & (2 * jnp.abs(weight) > total) for weight in (diagonal(net.recurrent), net.bias)
    )

    def reset() -> BinaryNet:
        itself = jnp.eye(net.bias.size, dtype=bool)
        return net.replace(
            recurrent=jnp.where(itself & own[:, None], small, net.recurrent),
            bias=jnp.where(threshold, small, net.bias),
        )

    return branch((own | threshold).any(), reset, lambda: net)
