"""TRAM for measured sequences: the trajectory pass on leaky sign neurons, in mini-batches.

`TramSignals.update` is the algorithm. On a batch of windows, cut at random from the sequences, it

1. runs the net forwards (`run`);
2. finds the outputs' errors (`_error`);
3. walks back in time, and gives each neuron a target of -1, 0 or +1 at each step (`_targets`);
4. moves the weights towards those targets by the perceptron rule, with RMSProp and momentum.

A neuron's field is its pre-activation, and its pull is the error that reaches it through the
transposed weights. The equations' numbers are those of Saad (1992), as docs/guide/tram.md has them.
No derivative is taken, but this is close to the straight-through estimator with ternary errors.
The options `stretch` and `shown` are a window's length and the windows in an iteration.
Arrays along time have the shape [steps, batch, ...].
"""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, tally, when
from tramjax.errors import InputError
from tramjax.nets.base import Net, sign
from tramjax.nets.leaky import MAX_SHIFT, MAX_TAPS, LeakyNet
from tramjax.records import Record, static
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_fits, check_stored
from tramjax.rules.tram.layer import (
    Jitter,
    PackedSequences,
    Whitening,
    margin_error,
    ridge_regression,
    sample_independently,
    strongly_pulled,
)
from tramjax.rules.tram.procedure import Procedure, Ranges, state_change, weight_change
from tramjax.tasks.stepwise import Sequences, longest, padded_lengths

# The default sizes. A pooling of k is a running mean over 2^k steps.
HIDDEN = 32
"""The number of neurons for a log of classes. On validation sets, twice as many gained little."""
FEW_CHANNELS, TAPS = 12, 3
"""With up to `FEW_CHANNELS` channels, a neuron sees `TAPS` samples of each, and not just one."""
POOLS_PER_LABEL, MOST_LOG_POOLING, MOST_SERIES_POOLING = 16, 8, 10
"""A log's outputs pool over about 1 / `POOLS_PER_LABEL` of the steps for which a label lasts."""
SLOW_POOLING = 5
"""From this pooling up, labels change slowly, and the defaults suit that."""
LEAST_SLOWEST, SLOWEST_BELOW_POOLING = 4, 3
"""The slowest time constant is 2^4 steps, or an eighth of the pooling's span if that is more."""
SHORT = 256
"""Sequences of at most this many steps are learnt whole."""
SHORTEST_WINDOW, TIME_CONSTANTS_PER_WINDOW = 128, 4
POOLS_PER_LOG_WINDOW, POOLS_PER_SERIES_WINDOW = 3, 4
"""A window spans several of the slowest time constants, and several spans of the pooling."""
PASSES, FEWEST_SHOWN, MOST_STEPS = 25, 64_000, 42_000_000
"""A run makes `PASSES` passes over the data. It gets at least `FEWEST_SHOWN` windows, unless their
time steps would come to more than `MOST_STEPS`."""
CYCLE = 10
"""The iterations of a default run, over which the learning rates fall to zero."""

# The first net.
FEEDBACK_SCALE = 0.35
"""The bound of the first recurrent weights, times the square root of the number of neurons."""
WHITENING_SAMPLES, WHITENING_FLOOR = 4096, 0.05
"""The whitening is fitted to this many steps. The floor keeps it from amplifying faint axes."""
FLAT_SPREAD = 1e-5
"""A channel is constant if its standard deviation is under this share of its mean."""

# The update.
OUTPUT_STEPS_PER_POOL = 8
"""Pooled outputs change slowly, so their error is taken only this often in a pooling's span."""
SPREAD_STRIDE = 16
"""A batch's spread, which scales its random offsets, is measured on one step in this many."""
MOMENT_RATE, TINY_MOMENT = 0.02, 1e-3
"""RMSProp's rate for its second moment, and the epsilon under its square root."""
MOST_SURGE = 2
"""A change is scaled to at most this many times the learning rate, however sudden it is."""
RIDGE_BATCHES = 32
"""Real outputs are fitted by ridge regression on this many batches."""


class Windows(Record):
    """A batch of windows of sequences. Each is run from the net's first state."""

    inputs: Float[Array, "steps batch taps*channels"]
    """The whitened taps: each channel's latest sample, and some before it."""
    live: Bool[Array, "steps batch"]
    """False at the steps before a sequence begins, which are padding."""
    targets: Float[Array, "output_steps batch outputs"]
    """The outputs' targets at the `output_steps`."""
    scored: Bool[Array, "output_steps batch"]
    stride: int = static(default=1)

    @property
    def output_steps(self) -> np.ndarray:
        """The steps at which the outputs are read: every `stride`-th, back from the last."""
        return len(self.inputs) - 1 - self.stride * np.arange(len(self.targets))[::-1]


class LeakyState(Record):
    """The procedure's state. `momentum` has the shape of `packed(net)`."""

    net: LeakyNet
    momentum: Float[Array, "sources hidden"]
    second_moment: Float[Array, "2 hidden"]
    """RMSProp's mean squared change, for each neuron's input and recurrent weights."""
    mistakes: Int[Array, " 3"]
    """This iteration's wrong answers with each of `_poolings`. The next one takes the best."""
    age: Int[Array, ""]
    """The number of iterations so far."""


class TramSignals(Procedure[Sequences]):
    """Targets are walked back through random windows of the sequences, and Eq. 22 fits them.

    The learning rates fall linearly to zero in `cycle` iterations. A longer run repeats that.
    """

    name: ClassVar[str] = "tram-signals"
    title: ClassVar[str] = "measured sequences"
    takes: ClassVar[tuple[str, ...]] = ("sequences", "real sequences", "series")
    """The tasks have a class at each step, a number at each step, or one class at the end."""

    # An option that is TUNED gets its value from `defaults`, which looks at the task.
    taps: int = static(default=TUNED)
    """How many samples a neuron sees: the latest, and some before it."""
    spacing: int = static(default=TUNED)
    """The steps between two taps."""
    slowest: int = static(default=TUNED)
    """The neurons' time constants are 1, 2, ... 2^slowest steps; 0 for no leak."""
    pooling: int = static(default=TUNED)
    """Outputs read the mean state of 2^pooling steps, or of fewer if that makes fewer mistakes."""
    stretch: int = static(default=TUNED)
    """The steps of a window. Unless it holds a whole sequence, its later half is scored."""
    shown: int = static(default=TUNED)
    """The number of windows in one iteration."""
    batch: int = static(default=TUNED)
    """The windows in each update. With 0, an update takes the task's whole training set, uncut."""
    cycle: int = static(default=CYCLE)
    """The iterations in which the learning rates fall to zero."""
    rate: float = 0.05
    """Eta of Eq. 22: the hidden neurons' learning rate, which RMSProp scales."""
    feedback_rate: float = 1.0
    """The recurrent weights' share of that rate; 0 for a net with no feedback."""
    output_rate: float = TUNED
    """Eta of Eq. 22: the outputs' learning rate."""
    momentum: float = 0.6
    """The share of a hidden weight's change that is carried over to the next."""
    margin: float = 4.0
    """The margin by which the true class's score should lead the others."""
    reach: float = TUNED
    """The largest `|field|` at which a hidden neuron gets a target."""
    bar: float = 0.6
    """A neuron gets a target if its pull is over this share of the step's mean pull."""
    carry: float = TUNED
    """The weight of the next step's targets in a neuron's pull; 0 for no trajectory pass."""
    jitter: float = TUNED
    """The standard deviation of the noise on the whitened inputs."""
    drift: float = TUNED
    """The standard deviation of each window's random gain and offsets, which augment the data."""
    ridge: float = 1e-4
    """The L2 penalty on the weights of real outputs."""

    ranges: ClassVar[Ranges] = {
        **dict.fromkeys(("rate", "feedback_rate", "output_rate", "margin", "reach"), (0, 1e6)),
        **dict.fromkeys(("bar", "carry", "jitter", "drift", "ridge"), (0, 1e6)),
        **dict.fromkeys(("stretch", "shown", "cycle"), (1, 10**8)),
        "batch": (0, 10**8),
        **dict.fromkeys(("slowest", "pooling"), (0, MAX_SHIFT)),
        "taps": (1, MAX_TAPS),
        "spacing": (1, 2**MAX_SHIFT),
        "momentum": (0, 1),
    } | Procedure.ranges

    def options(self, task: Sequences) -> Self:
        is_labelled_log = task.family == "streams" and not task.head.real
        return Procedure.options(self.sized(HIDDEN) if is_labelled_log else self, task)

    def defaults(self, task: Sequences) -> Settings:
        """Return the settings for this task. The numbers were chosen on validation sets."""
        pooling, stretch, windows = self._time_scales(task)
        channels = task.widths[0]
        taps = TAPS if channels <= FEW_CHANNELS else 1
        run_windows = min(max(PASSES * windows, FEWEST_SHOWN), MOST_STEPS // stretch)
        settings: Settings = {
            "taps": taps,
            "spacing": 1,
            "slowest": max(LEAST_SLOWEST, pooling - SLOWEST_BELOW_POOLING),
            "pooling": pooling,
            "stretch": stretch,
            "shown": run_windows // CYCLE,
            "batch": 32,
            "reach": 0.4,
            "carry": 3.0,
            "drift": 0.0,
            "jitter": 0.02 if taps > 1 else 0.25,
            "output_rate": 1 / math.sqrt(self.hidden or 1),
        }
        if pooling >= SLOW_POOLING:
            settings |= {"spacing": 2, "reach": 0.25, "carry": 6.0, "drift": 0.1}
        if task.head.real:
            sources = self.hidden + taps * channels + 1
            settings |= {"batch": 16, "carry": 4.0, "jitter": 0.02, "output_rate": 0.06 / sources}
        return settings

    def _time_scales(self, task: Sequences) -> tuple[int, int, int]:
        """Return the default pooling, the steps of a window, and the windows in one pass."""
        lengths = padded_lengths(task)
        if task.head.when == "last step":  # the outputs pool over about half of a series
            pooling = min(max(math.ceil(math.log2(np.median(lengths) / 2)), 0), MOST_SERIES_POOLING)
            stretch = min(int(lengths.max()), max(POOLS_PER_SERIES_WINDOW * 2**pooling, SHORT))
            return pooling, stretch, len(lengths)

        pooled_steps = max(task.duration // POOLS_PER_LABEL, 1)
        pooling = min(math.floor(math.log2(pooled_steps)), MOST_LOG_POOLING)
        stretch = int(lengths.max())
        if stretch > SHORT:
            memory = TIME_CONSTANTS_PER_WINDOW * 2 ** (self.slowest or 0)
            stretch = max(POOLS_PER_LOG_WINDOW * 2**pooling, memory, SHORTEST_WINDOW)
        # Only the later half of a window is scored, so a pass takes twice as many.
        return pooling, stretch, max(len(lengths), 2 * int(lengths.sum()) // stretch)

    def budget(self, task: Sequences) -> Budget:
        return Budget(iterations=self.cycle, check_every=self.cycle)

    def has_schedule(self, task: Sequences) -> bool:
        return task.family == "streams"

    def init(self, key: PRNGKeyArray, task: Sequences, net: Net | None = None) -> LeakyState:
        self = self.options(task)
        new = self.new_net(key, task)
        if net is not None:
            if isinstance(net, LeakyNet) and not net.is_plain:
                raise InputError(
                    "this net has parts that `train` can't update, such as a front end: "
                    "go on with `fit`, or start from its neurons alone, with `net.plain()`"
                )
            check_fits(net, new)
            new = jax.tree.map(jnp.float32, net.replace(head=task.head))
            new = new.replace(pooling=jnp.minimum(new.pooling, self.pooling))
        # An update keeps about three arrays as large as a batch's sources and fields together.
        per_step, steps = sum(packed(new).shape), math.prod(self._batch_shape(task))
        check_stored(3 * steps * per_step, "a batch of windows")
        return LeakyState(
            net=new,
            momentum=jnp.zeros_like(packed(new)),
            second_moment=jnp.zeros((2, new.hidden), jnp.float32),
            mistakes=jnp.zeros(3, jnp.int32),
            age=jnp.int32(0),
        )

    def new_net(self, key: PRNGKeyArray, task: Sequences) -> LeakyNet:
        """Return a net with random weights, and a whitening fitted to a sample of the inputs."""
        (channels, outputs), data = task.widths, PackedSequences.of(task)
        net = LeakyNet.random(
            draws.subkey(key, 0),
            inputs=channels,
            hidden=self.hidden,
            outputs=outputs,
            taps=self.taps,
            spacing=self.spacing,
            slowest=self.slowest,
            pooling=self.pooling,
            recurrent_scale=(self.feedback_rate > 0) * FEEDBACK_SCALE / math.sqrt(self.hidden or 1),
            head=task.head,
        )
        sequences = sample_independently(draws.subkey(key, 1), data.lengths, WHITENING_SAMPLES)
        firsts, random_bits = (
            data.starts[sequences],
            draws.bits(draws.subkey(key, 2), len(sequences)),
        )
        indices = firsts + draws.below(random_bits, data.lengths[sequences])
        samples = data.samples[indices]
        net = net.replace(centre=samples.mean(axis=0))

        # A few channels are standardised, and then whitened. Many are more likely of one kind, as
        # pixels are, so they keep their proportions and are only scaled as a whole.
        is_few, spread = channels <= FEW_CHANNELS, samples.std(axis=0)
        is_scaled = is_few & (spread > FLAT_SPREAD * abs(net.centre))
        scales = jnp.tile(1 / jnp.where(is_scaled, spread, 1), self.taps)
        taps = _taps(net, _window_samples(data, net, indices, firsts, 1)) * scales[None]
        white = Whitening.of(taps, power=0.5 if is_few else 0.0, floor=WHITENING_FLOOR)
        return net.replace(
            whitening=matmul(white.axes * white.gains[None], white.axes.T) * scales[None]
        )

    def step(
        self, key: PRNGKeyArray, state: LeakyState, task: Sequences
    ) -> tuple[LeakyState, Cost]:
        """Run one iteration, which is an `update` on each of its batches."""
        self = self.options(task)
        size, length = self._batch_shape(task)
        count = -(-self.shown // size)
        batch = self.batches(draws.subkey(key, 1), state.net, task, count)
        pooling = self._poolings(state.net)[state.mistakes.argmin()]
        state = state.replace(net=state.net.replace(pooling=pooling), mistakes=0 * state.mistakes)

        def learn(state: LeakyState, number: Array) -> tuple[LeakyState, None]:
            done = (state.age % self.cycle + jnp.float32(number) / count) / self.cycle
            return self.update(state, batch(number), 1 - done), None

        def fit_outputs(net: LeakyNet) -> LeakyNet:
            sample = self.batches(draws.subkey(key, 0), net, task, RIDGE_BATCHES, noisy=False)
            return self._fit_real_outputs(net, sample, RIDGE_BATCHES)

        state = lax.scan(learn, state, jnp.arange(count, dtype=jnp.int32))[0]
        if task.head.real:
            # Full batches, which drawings use, get the fit only at the cycle's end. With earlier
            # fits, many nets fail on drawings that repeat a loop a set number of times.
            is_due = (self.batch > 0) | (state.age % self.cycle == self.cycle - 1)
            state = state.replace(net=when(is_due, fit_outputs, state.net))
        shown = float(count * size)
        steps = 2 * shown * length  # each window is walked forwards and back
        cost = Cost(
            learning_steps=steps,
            presentations=shown,
            neuron_updates=steps * self.hidden,
            updates=count,
        )
        return state.replace(age=state.age + 1), cost

    def batches(
        self, key: PRNGKeyArray, net: LeakyNet, task: Sequences, count: int, noisy: bool = True
    ) -> Callable[[Array], Windows]:
        """Return a function from a number below `count` to that batch.

        Windows are drawn at random, in such a way that each contains a step with a target.
        """
        if not self.batch:
            return lambda number: _all_sequences(
                net, task.training_set(draws.subkey(key, number), net)
            )
        data, is_series = PackedSequences.of(task), task.head.when == "last step"
        steps, is_whole = min(self.stretch, longest(task)), self.stretch >= longest(task)
        # The outputs are read `reads` times, `stride` steps apart. The first half of a window that
        # is cut from a longer sequence is a warm-up, and is not read.
        stride, reads = 1, steps
        if not is_whole:
            stride = max(min(2**self.pooling, steps) // OUTPUT_STEPS_PER_POOL, 1)
            reads = max(steps // 2 // stride, 1)
        if is_series:
            reads = 1

        # Draw a step with a target for each window, and end the window so that it reads that step.
        drawn = sample_independently(draws.subkey(key, 0), data.scored, count, self.batch)
        sequences = jnp.searchsorted(data.starts, drawn, side="right") - 1
        firsts, lasts = data.starts[sequences], (data.starts + data.lengths - 1)[sequences]
        reads_after = draws.below(draws.bits(draws.subkey(key, 1), drawn.size), jnp.int32(reads))
        ends = lasts if is_whole else drawn + stride * reads_after.reshape(drawn.shape)

        # Augment the data. Uniform noise within sqrt(3) has a standard deviation of 1.
        jitter = Jitter.of(draws.subkey(key, 2), self.jitter, steps, self.batch, len(net.whitening))
        shape = count, 1, self.batch, 1 + net.sizes.inputs
        drifts = self.drift * math.sqrt(3) * draws.uniform(draws.subkey(key, 3), shape)
        gains, offsets = 1 + drifts[..., :1], drifts[..., 1:]

        def batch(number: Array) -> Windows:
            end, first, last = ends[number], firsts[number], lasts[number]
            samples = _window_samples(data, net, end, first, steps)
            if noisy:
                squares = samples[::-SPREAD_STRIDE] ** 2
                spread = jnp.sqrt(squares.mean(axis=(0, 1), keepdims=True))
                samples = samples * gains[number] + spread * offsets[number]
            x = matmul(_taps(net, samples), net.whitening.T).reshape(jitter.shape)
            indices = end[None] + np.arange(1 - steps, 1, dtype=np.int32)[:, None]
            read_at = indices[::-stride][:reads][::-1]
            within = read_at.clip(first[None], last[None])
            return Windows(
                inputs=x + jitter[number] if noisy else x,
                live=indices >= first[None],
                targets=data.targets[sequences[number][None] if is_series else within],
                scored=data.scored[within] & (read_at == within),
                stride=stride,
            )

        return batch

    def update(self, state: LeakyState, batch: Windows, rate_scale: ArrayLike) -> LeakyState:
        """Learn from one batch, with the learning rates multiplied by `rate_scale`."""
        sources, fields = run(state.net, batch)
        state, read = self.read_out(state, batch, sign(fields))
        error = self._error(state.net, batch, read)
        targets = self._targets(state.net, batch, fields, error)
        # Eq. 22, for the hidden neurons. Its arguments are swapped, as `packed` is a transpose.
        change = weight_change(_rows(sources), _rows(targets))
        state = self._move_hidden(state, change, rate_scale)

        net, error = state.net, jnp.float32(rate_scale * self.output_rate) * _rows(error)
        outputs = _output_weights(net) + weight_change(error, _rows(read))  # Eq. 22
        return state.replace(net=_with_outputs(net, outputs, net.offset + error.sum(axis=0)))

    def _move_hidden(
        self, state: LeakyState, change: Float[Array, "sources hidden"], rate_scale: ArrayLike
    ) -> LeakyState:
        """Apply a change to the hidden weights, with RMSProp and momentum.

        Each neuron has one second moment for its input weights, and one for its recurrent weights.
        """
        net, inputs = state.net, len(state.net.whitening)
        input_and_recurrent = jnp.split(change[:-1], [inputs])
        square = jnp.stack([(part**2).mean(axis=0) for part in input_and_recurrent])
        moment = state.second_moment + MOMENT_RATE * (square - state.second_moment)
        bounded = jnp.maximum(moment, square / MOST_SURGE**2)
        rates = rate_scale * self.rate * lax.rsqrt(bounded + TINY_MOMENT)

        # Rates fall with the root of the fan-in. The bias counts as one more input, but it takes
        # the recurrent weights' moment, since its source has the size 1, as a neuron's state has.
        input_rate = rates[0] / inputs**0.5
        recurrent_rate = self.feedback_rate * (rates[1] / net.hidden**0.5)
        bias_rate = rates[1] / inputs**0.5
        kind_of_source = np.repeat([0, 1, 2], [inputs, net.hidden, 1])
        rates = jnp.stack([input_rate, recurrent_rate, bias_rate])[kind_of_source]

        momentum = change + self.momentum * (state.momentum - change)
        weights = packed(net) + momentum * rates
        # With weights of length 1, a field is a distance, which `reach` can be compared with.
        weights /= jnp.sqrt((weights[:-1] ** 2).sum(axis=0, keepdims=True))
        net = net.replace(
            input=weights[:inputs].T.reshape(net.input.shape),
            recurrent=weights[inputs:-1].T,
            bias=weights[-1],
        )
        return state.replace(net=net, momentum=momentum, second_moment=moment)

    def read_out(
        self, state: LeakyState, batch: Windows, states: Array
    ) -> tuple[LeakyState, Array]:
        """Add each pooling's mistakes to the state. Return it, and what the outputs read."""
        net = state.net
        if net.head.real or not self.pooling:
            return state, self._read(net, batch, states)
        reads = jax.vmap(lambda k: self._read(net.replace(pooling=k), batch, states))(
            self._poolings(net)
        )
        mistakes = jax.vmap(_mistakes, (None, None, 0))(net, batch, reads)
        return state.replace(mistakes=state.mistakes + mistakes), reads[0]

    def _fit_real_outputs(
        self, net: LeakyNet, batch: Callable[[Array], Windows], count: int
    ) -> LeakyNet:
        """Return the net with its real outputs fitted by ridge regression, on `count` batches."""

        def pairs(number: Array) -> tuple[Array, Array]:
            found = batch(number)
            read, scored = self._read(net, found, sign(run(net, found)[1])), found.scored.ravel()
            # Shapes must be fixed, so the rows that have a target are repeated to fill the batch.
            turns = jnp.arange(scored.size, dtype=jnp.int32) % jnp.maximum(tally(scored), 1)
            kept = jnp.flatnonzero(scored, size=scored.size)[turns]
            return _rows(read)[kept], _rows(found.targets)[kept]

        # Every source has the same penalty, whatever its variance.
        fit = ridge_regression(pairs, count, lambda variances: jnp.full_like(variances, self.ridge))
        return _with_outputs(net, fit.weights, fit.bias)

    def _targets(self, net: LeakyNet, batch: Windows, fields: Array, error: Array) -> Array:
        """Run the trajectory pass, and return each neuron's target at each step.

        A target is a direction, -1, 0 or +1, which takes the place of the wanted state minus the
        actual one (tau - v) in Eq. 22. A leaky field sums earlier steps too, so each target is
        spread back over them with the neuron's own leak, which gives fractions.
        """
        pulls = state_change(net.readout, _rows(error)).reshape(*error.shape[:2], -1)  # Eq. 23
        # Scale each window's pulls to a peak of 1, so that they don't grow with the readout.
        at_outputs = self._pooled(net, batch, pulls, batch.output_steps, backwards=True)
        pulls /= jnp.abs(at_outputs).mean(axis=2, keepdims=True).max(axis=0, keepdims=True) + 1e-20
        pulls = self._pooled(net, batch, pulls, np.arange(len(fields)), backwards=True)
        feedback = self.carry * net.recurrent

        def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
            field, pull, live = step
            pull += state_change(feedback, later)  # Eq. 23
            # A threshold that follows the step's pulls keeps the pass from dying out or saturating.
            wanted = strongly_pulled(pull, self.bar * jnp.abs(pull).mean(axis=1, keepdims=True))
            # Only a neuron near its threshold gets a target, since a small change can flip it.
            target = jnp.where(jnp.abs(field) < self.reach, wanted, 0)
            spread = jnp.where(live[:, None], later + net.leaks[None] * (target - later), 0)
            return spread, spread

        steps = fields, pulls, batch.live
        return lax.scan(back, jnp.zeros_like(fields[0]), steps, reverse=True)[1]

    def _pooled(
        self, net: LeakyNet, batch: Windows, values: Array, steps: np.ndarray, backwards: bool
    ) -> Array:
        """Return the running means, at the output steps, of values at the `steps`.

        With `backwards`, apply the transpose, which spreads values from the output steps back.
        """
        lags = (batch.output_steps[:, None] - steps[None]).astype(np.float32)
        if self.pooling == 0:
            padding = [(len(steps) - len(lags), 0), (0, 0), (0, 0)]
            return jnp.pad(values, padding) if backwards else values[-len(lags) :]
        # A running mean with the rate p gives a value that is `lag` steps old p (1 - p)^lag.
        shares = jnp.where(lags < 0, 0, net.pool * (1 - net.pool) ** np.maximum(lags, 0))
        found = matmul(shares.T if backwards else shares, values.reshape(len(values), -1))
        return found.reshape(-1, *values.shape[1:])

    def _read(self, net: LeakyNet, batch: Windows, states: Array) -> Array:
        """Return what the outputs read: the pooled states and, if they are real, the inputs."""
        states = jnp.where(batch.live[..., None], states, 0)
        means = self._pooled(net, batch, states, np.arange(len(states)), backwards=False)
        if net.direct is None:
            return means
        return jnp.concatenate([means, batch.inputs[batch.output_steps]], axis=2)

    def _error(self, net: LeakyNet, batch: Windows, read: Array) -> Array:
        """Return the outputs' errors, tau - v, divided by the number of targets in each window."""
        scores, targets = _scores(net, read), _rows(batch.targets)
        error = targets - scores
        if not net.head.real:
            error = margin_error(scores, targets, net.head.groups, self.margin)
        shares = batch.scored / jnp.maximum(batch.scored.sum(axis=0, keepdims=True), 1)
        return error.reshape(batch.targets.shape) * jnp.float32(shares[..., None])

    def _batch_shape(self, task: Sequences) -> tuple[int, int]:
        """Return the number of windows in a batch, and the steps of each."""
        if self.batch:
            return self.batch, self.stretch
        if len(task.parts) > 1 or task.head.when != "each step":
            raise InputError("batch=0 needs sequences of like lengths, with a target at each step")
        return task.count, longest(task)

    def _poolings(self, net: LeakyNet) -> Array:
        """Return the net's pooling, and the two beside it that the next iteration may take."""
        return (net.pooling + jnp.float32([0, 1, -1])).clip(0, self.pooling)


def run(net: LeakyNet, batch: Windows) -> tuple[Array, Array]:
    """Run the net. Return each step's sources (inputs, states and a 1), and the new fields."""
    weights = packed(net)

    def forward(fields: Array, step: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        x, live = step
        sources = jnp.hstack([x, sign(fields), jnp.ones_like(x[:, :1])])
        fields += net.leaks[None] * (matmul(sources, weights) - fields)
        fields = jnp.where(live[:, None], fields, 0)
        return fields, (sources, fields)

    first = jnp.zeros((batch.inputs.shape[1], net.hidden), jnp.float32)
    return lax.scan(forward, first, (batch.inputs, batch.live))[1]


def _all_sequences(net: LeakyNet, task: Sequences) -> Windows:
    """Return all the task's sequences as one batch."""
    samples = task.inputs.swapaxes(0, 1) - net.centre[None, None]
    samples = jnp.pad(samples, ((net.delay, 0), (0, 0), (0, 0)))
    inputs = matmul(_taps(net, samples), net.whitening.T).reshape(*task.scored.T.shape, -1)
    live, targets = jnp.ones(inputs.shape[:2], bool), task.targets.swapaxes(0, 1)
    return Windows(inputs=inputs, live=live, targets=targets, scored=task.scored.T)


def _window_samples(
    data: PackedSequences, net: LeakyNet, ends: Array, first: Array, steps: int
) -> Float[Array, "delay+steps batch channels"]:
    """Return the centred samples of windows that stop at `ends`, with 0 before `first`."""
    indices = ends[None] + np.arange(1 - steps - net.delay, 1, dtype=np.int32)[:, None]
    samples = data.samples[indices.clip(0, len(data.samples) - 1)] - net.centre[None, None]
    return jnp.where((indices >= first[None])[..., None], samples, 0)


def _taps(net: LeakyNet, samples: Array) -> Float[Array, "steps*batch taps*channels"]:
    """Return each step's taps: its own samples beside those of the steps that the net recalls."""
    taps = [
        samples[net.delay - age : len(samples) - age]
        for age in range(0, net.delay + 1, net.spacing)
    ]
    return _rows(jnp.concatenate(taps, axis=2))


def packed(net: LeakyNet) -> Float[Array, "sources hidden"]:
    """Stack the input weights, recurrent weights and bias, so that a step is one product."""
    return jnp.column_stack([net.input.reshape(net.hidden, -1), net.recurrent, net.bias]).T


def _output_weights(net: LeakyNet) -> Array:
    if net.direct is None:
        return net.readout
    return jnp.hstack([net.readout, net.direct.reshape(len(net.direct), -1)])


def _with_outputs(net: LeakyNet, weights: Array, offset: Array) -> LeakyNet:
    direct = None if net.direct is None else weights[:, net.hidden :].reshape(net.direct.shape)
    return net.replace(readout=weights[:, : net.hidden], direct=direct, offset=offset)


def _scores(net: LeakyNet, read: Array) -> Array:
    return matmul(_rows(read), _output_weights(net).T) + net.offset[None]


def _mistakes(net: LeakyNet, batch: Windows, read: Array) -> Array:
    """Count the wrong answers. The tiny margin makes a tie wrong."""
    error = margin_error(_scores(net, read), _rows(batch.targets), net.head.groups, 1e-6)
    return tally(error.any(axis=1) & batch.scored.ravel())


def _rows(values: Array) -> Array:
    """Merge the leading axes, so that each step of each window is a row."""
    return values.reshape(-1, values.shape[-1])
