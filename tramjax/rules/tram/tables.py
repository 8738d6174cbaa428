"""The tuned procedures for a table's rows: one for classes, and one for real values."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul
from tramjax.nets.base import Net, check_size, sign
from tramjax.nets.binary import BinaryNet
from tramjax.records import static
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_stored
from tramjax.rules.tram.layer import (
    MAX_HELD_OUT,
    MIN_EXAMPLES,
    Blend,
    BlendState,
    Jitter,
    Layered,
    Planes,
    Scores,
    Whitening,
    draw_hold_out,
    gaussian_nll,
    main_directions,
    margin_error,
    ridge_regression,
    sample_evenly,
    sample_independently,
    strongly_pulled,
)
from tramjax.rules.tram.procedure import state_change
from tramjax.tasks.base import shares_of
from tramjax.tasks.patterns import Patterns

WHITENING_ROWS = 4096
"""The number of rows from which the whitening is estimated."""
SETTLING_STEPS = 4
"""The net's horizon. It settles in two steps: one for the hidden neurons, one for the outputs."""
SHARES = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 1], np.float32)
"""The shares of the blend that the full net may get. The linear model gets the rest."""
TEMPERATURES = np.geomspace(0.5, 16, 6, dtype=np.float32)
"""The log-odds that a lead of one margin may stand for."""
LOG_PRIOR_ODDS = 2.0
"""The log of the prior odds of the full net against the linear model."""
LINEAR_RATE = 0.5
LATER_RATE_SCALE = 0.6
"""The learning-rate scale from which every cycle after the first falls."""
FEW_ROWS = 3000
"""Below this many rows, the defaults for classes move towards those for small tables."""
BRIER_SCALE = 1.5
INPUT_PENALTY = 1e-3

Layers = tuple[Planes, Planes, Planes]
"""The hidden neurons, outputs and linear model. The outputs see the states, then the inputs."""


class Tabular(Layered[Patterns]):
    """The outputs see the hidden neurons and the inputs, and nothing feeds back."""

    directions: int = static(default=128)

    neighbours: ClassVar[int]
    """A new plane separates a row from the nearest of this many rows that has another target."""

    def fit(self, key: PRNGKeyArray, age: Array, layers: Layers, task: Patterns) -> Layers:
        """Train for one iteration on a whitened task."""
        raise NotImplementedError

    def base_scores(self, means: Array, task: Patterns) -> Array:
        """Return the best scores without any inputs, from the targets' means."""
        raise NotImplementedError

    def blends(self) -> Array:
        """Return the candidate blends for `Blend.validated`."""
        raise NotImplementedError

    def validation_loss(self, scores: Scores, targets: Scores, task: Patterns) -> Array:
        """Return the loss that weights the blends, on the scale of a negative log-likelihood."""
        raise NotImplementedError

    def budget(self, task: Patterns) -> Budget:
        """Allow one learning-rate cycle without the held-out rows, and one with them."""
        both = 2 * self.cycle
        return Budget(iterations=both, check_every=self.cycle // 2, warm_up=both)

    def rate_scale(self, age: Array, batch: Array) -> Array:
        return super().rate_scale(age, batch) * jnp.where(
            age < self.cycle, 1, jnp.float32(LATER_RATE_SCALE)
        )

    def init(
        self, key: PRNGKeyArray, task: Patterns, net: Net | None = None
    ) -> BlendState[BinaryNet]:
        self, (inputs, outputs) = self.options(task), task.widths
        check_size(inputs, self.hidden, outputs)
        check_stored(self.batch * (inputs + self.hidden + outputs), "a batch")
        whitening, neurons = _whitening(task, self.directions), self.hidden + outputs
        hold_out_mask = draw_hold_out(draws.subkey(key, 3), task, self.held_out)
        rows = sample_independently(
            draws.subkey(key, 0), task.counts * ~hold_out_mask, self.hidden, 1 + self.neighbours
        )
        points = whitening(task.inputs[rows.ravel()]).reshape(*rows.shape, whitening.gains.size)
        alike = (task.targets[rows[:, 1:]] == task.targets[rows[:, :1]]).all(axis=-1)
        distances = ((points[:, 1:] - points[:, :1]) ** 2).sum(axis=-1)
        nearest = 1 + jnp.where(alike, jnp.inf, distances).argmin(axis=1)
        here, there = points[:, 0], points[jnp.arange(self.hidden), nearest]
        # Near rows of categories differ in one column, and axis-aligned planes can't tell how
        # two columns interact. So each plane is tilted about the pair's middle.
        apart = jnp.sqrt(((here - there) ** 2).mean(axis=1, keepdims=True))
        tilt = apart * draws.uniform(draws.subkey(key, 2), here.shape)
        hidden = whitening.folded(Planes.between(draws.subkey(key, 1), here + tilt, there - tilt))
        means = (shares_of(task.counts, jnp.float32)[:, None] * task.targets).sum(axis=0)
        blend = Blend.of(whitening.gains.size, self.base_scores(means, task))
        new = BinaryNet(
            recurrent=jnp.zeros((neurons, neurons), jnp.float32),
            input=jnp.pad(hidden.weights, ((0, outputs), (0, 0))),
            bias=jnp.append(hidden.bias, blend.linear.bias),
            start=jnp.zeros(neurons, jnp.float32),
            outputs=outputs,
            horizon=SETTLING_STEPS,
            head=task.head,
        )
        return BlendState.begin(
            new, net, whitening=whitening, blend=blend, hold_out_mask=hold_out_mask
        )

    def step(
        self, key: PRNGKeyArray, state: BlendState[BinaryNet], task: Patterns
    ) -> tuple[BlendState[BinaryNet], Cost]:
        self = self.options(task)
        net, whitening, h = state.net, state.whitening, self.hidden
        white = whitening.unfolded(Planes(weights=net.input, bias=net.bias))
        hidden = Planes(weights=white.weights[:h], bias=white.bias[:h]).of_unit_length()
        readout = jnp.hstack([net.recurrent[h:, :h], white.weights[h:]])
        outputs = state.blend.unmixed(Planes(weights=readout, bias=white.bias[h:]))

        train, validation = state.split_weights(task.counts, self.cycle)
        task = task.replace(inputs=whitening(task.inputs), weights=train)
        hidden, outputs, linear = self.fit(
            key, state.age, (hidden, outputs, state.blend.linear), task
        )
        rows = sample_evenly(draws.subkey(key, 2), validation, min(task.count, MAX_HELD_OUT))
        x, y = task.inputs[rows], task.targets[rows]
        scores = linear.fields(x), outputs.fields(jnp.hstack([sign(hidden.fields(x)), x]))
        blend = state.blend.replace(linear=linear).validated(
            self.blends(), lambda scores: self.validation_loss(scores, y, task), scores, validation
        )
        outputs = blend.mixed(outputs)

        weights = jnp.vstack([hidden.weights, outputs.weights[:, h:]])
        raw = whitening.folded(Planes(weights=weights, bias=jnp.append(hidden.bias, outputs.bias)))
        changed = slice(0 if self.train_hidden else h, None)
        net = net.replace(
            recurrent=jnp.zeros_like(net.recurrent).at[h:, :h].set(outputs.weights[:, :h]),
            input=net.input.at[changed].set(raw.weights[changed]),
            bias=net.bias.at[changed].set(raw.bias[changed]),
        )
        cost = self.cost(2, 2 * net.bias.size)
        return state.replace(net=net, blend=blend, age=state.age + 1), cost


class TramClassification(Tabular):
    """Both layers learn by Eq. 22, from the rows whose true class lacks its margin."""

    margin: float = TUNED
    """The lead that a row's true class should have over each of the others."""
    output_rate: float = TUNED
    """Eta of Eq. 22: the learning rate of the outputs."""

    name: ClassVar[str] = "tram-classification"
    title: ClassVar[str] = "tables of classes"
    cycle: ClassVar[int] = 4
    neighbours: ClassVar[int] = 32

    def defaults(self, task: Patterns) -> Settings:
        """Give small tables lower rates, more noise and a penalty, since they soon overfit."""
        few, radius = max(1 - task.count / FEW_ROWS, 0), _radius(task)
        shown = min(max(200 * task.count, 20_000), max(40 * task.count, 1_500_000), 20_000_000)
        # A handful of rows are examples to match, and a penalty would only blur them.
        penalty = 10 * few / task.count * max(500 / task.count, 1) * (task.count >= MIN_EXAMPLES)
        return {
            "shown": shown // (2 * self.cycle),
            "batch": 128,
            "rate": 0.03 - 0.02 * few,
            "output_rate": 0.01 - 0.007 * few,
            "margin": (self.hidden + 8) / 17,  # scores grow with the number of their sources
            "reach": 0.07 * radius,
            "jitter": (0.035 + 0.03 * few) * radius,
            "ridge": max(penalty, 1e-5),
        }

    def base_scores(self, means: Array, task: Patterns) -> Array:
        on, off = (jnp.log((1 + side * means) / 2 + 0.5 / task.count) for side in (1, -1))
        sizes = np.repeat(task.groups, task.groups)
        return jnp.where(sizes == 1, on - off, on + np.log(sizes, dtype=np.float32))

    def blends(self) -> Array:
        shares, odds = (a.ravel() for a in np.meshgrid(SHARES, TEMPERATURES))
        gains = shares * odds / jnp.maximum(jnp.float32(self.margin), 1)
        return jnp.column_stack([1 - shares, gains, LOG_PRIOR_ODDS * shares])

    def validation_loss(self, scores: Scores, targets: Scores, task: Patterns) -> Array:
        """Return a scaled Brier score, since a few confident mistakes would dominate a log loss."""
        squared_errors = (_probabilities(scores, task.groups) - (targets > 0)) ** 2
        twice = 1 + (np.repeat(task.groups, task.groups) == 1)[None]
        return BRIER_SCALE * (twice * squared_errors).sum(axis=1).mean()

    def fit(self, key: PRNGKeyArray, age: Array, layers: Layers, task: Patterns) -> Layers:
        rows = sample_evenly(draws.subkey(key, 0), task.counts, self.batches, self.batch)
        jitter = Jitter.of(draws.subkey(key, 1), self.jitter, self.batch, task.widths[0])

        def learn(layers: Layers, batch: Array) -> tuple[Layers, None]:
            (hidden, outputs, linear), scale = layers, self.rate_scale(age, batch)
            clean, y = task.inputs[rows[batch]], task.targets[rows[batch]]
            x = clean + jitter[batch]
            fields = hidden.fields(x)
            sources = jnp.hstack([sign(fields), x])
            scores = outputs.fields(sources)
            error = margin_error(scores, y, task.groups, self.margin)
            if self.train_hidden:
                pull = state_change(outputs.weights[:, : self.hidden], error)  # Eq. 23
                targets = strongly_pulled(pull, jnp.abs(pull).mean(axis=1, keepdims=True))
                hidden = hidden.moved(x, fields, targets, self.reach, scale * self.rate)
            outputs = outputs.corrected(sources, error, scale * self.output_rate, self.ridge)
            # Logistic regression is Eq. 22 too, with probabilities in place of the outputs' signs.
            residual = (y > 0) - _probabilities(linear.fields(clean), task.groups)
            linear = linear.corrected(
                clean, residual, scale * LINEAR_RATE / self.batch, 1 / task.count
            )
            return (hidden, outputs, linear), None

        return lax.scan(learn, layers, jnp.arange(self.batches, dtype=jnp.int32))[0]


class TramRegression(Tabular):
    """The hidden neurons learn from the residuals, and then the linear outputs are solved for."""

    name: ClassVar[str] = "tram-regression"
    title: ClassVar[str] = "tables of numbers"
    takes: ClassVar[tuple[str, ...]] = ("regression",)
    cycle: ClassVar[int] = 6
    neighbours: ClassVar[int] = 1

    def defaults(self, task: Patterns) -> Settings:
        shown = min(max(200 * task.count, 20_000), max(10 * task.count, 500_000), 20_000_000)
        return {
            "shown": shown // (2 * self.cycle),
            "batch": 128,
            "rate": 0.03,
            "reach": 0.1 * _radius(task),
            "jitter": 0.035 * _radius(task),
            "ridge": min(max(self.hidden / 180 * (1000 / task.count) ** 2, 1e-3), 1e3),
        }

    def base_scores(self, means: Array, task: Patterns) -> Array:
        return means

    def blends(self) -> Array:
        return jnp.column_stack([1 - SHARES, SHARES, LOG_PRIOR_ODDS * SHARES])

    def validation_loss(self, scores: Scores, targets: Scores, task: Patterns) -> Array:
        return gaussian_nll(scores, targets)

    def fit(self, key: PRNGKeyArray, age: Array, layers: Layers, task: Patterns) -> Layers:
        hidden, outputs, _ = layers
        rows = sample_evenly(draws.subkey(key, 0), task.counts, self.batches, self.batch)
        jitter = Jitter.of(draws.subkey(key, 1), self.jitter, self.batch, task.widths[0])

        def run(hidden: Planes, batch: Array) -> tuple[Array, Array, Array]:
            x = task.inputs[rows[batch]] + jitter[batch]
            fields = hidden.fields(x)
            return x, fields, jnp.hstack([sign(fields), x])

        def learn(hidden: Planes, batch: Array) -> tuple[Planes, None]:
            x, fields, sources = run(hidden, batch)
            residual = task.targets[rows[batch]] - outputs.fields(sources)
            pull = state_change(outputs.weights[:, : self.hidden], residual)  # Eq. 23
            targets = strongly_pulled(pull, jnp.abs(pull).mean() / 2)
            rate = self.rate_scale(age, batch) * self.rate
            return hidden.moved(x, fields, targets, self.reach, rate), None

        def sources_and_targets(batch: Array) -> tuple[Array, Array]:
            return run(hidden, batch)[2], task.targets[rows[batch]]

        # The penalty guards against noise, so it eases as the targets turn out to have little.
        sources, targets = sources_and_targets(jnp.int32(0))
        unexplained = ((targets - outputs.fields(sources)) ** 2).mean()
        ridge = self.ridge * jnp.minimum(4 * jnp.minimum(unexplained, _noise(task, rows[0])), 1)

        def penalty(variances: Array) -> Array:
            """Barely penalise the inputs, so that hidden neurons learn only what is nonlinear."""
            return jnp.where(jnp.arange(variances.size) < self.hidden, ridge, INPUT_PENALTY)

        if self.train_hidden:
            hidden = lax.scan(learn, hidden, jnp.arange(self.batches, dtype=jnp.int32))[0]
        linear = ridge_regression(
            lambda batch: (task.inputs[rows[batch]], task.targets[rows[batch]]),
            self.batches,
            lambda variances: jnp.full_like(variances, 1 / task.count),
        )
        return hidden, ridge_regression(sources_and_targets, self.batches, penalty), linear


def _probabilities(scores: Scores, groups: tuple[int, ...]) -> Scores:
    columns = jnp.split(scores, np.cumsum(groups)[:-1], axis=1)
    return jnp.hstack([jax.nn.softmax(c) if c.shape[1] > 1 else jax.nn.sigmoid(c) for c in columns])


def _noise(task: Patterns, rows: Array) -> Array:
    """Return a bound on the targets' noise, from how each row differs from its nearest.

    The residuals alone won't do, since a heavy penalty keeps them large, and they keep it heavy.
    """
    x, y = task.inputs[rows], task.targets[rows]
    distances = (x**2).sum(axis=1)[None] - 2 * matmul(x, x.T)  # squared, less a row's own length
    nearest = jnp.where(rows[:, None] == rows[None], jnp.inf, distances).argmin(axis=1)
    return ((y - y[nearest]) ** 2).mean() / 2


def _radius(task: Patterns) -> float:
    """Return how far a typical whitened row lies from the mean."""
    return math.sqrt(min(task.widths[0], Tabular.directions))


def _whitening(task: Patterns, directions: int) -> Whitening:
    """Whiten half way: fully would amplify noise, and not at all lets correlated columns dominate.

    The result is the same for every seed, so a net that is trained further loses nothing by it.
    """
    key = jax.random.key(0)
    sample, span = task.inputs[sample_evenly(key, task.counts, WHITENING_ROWS)], None
    if task.widths[0] > directions:
        # The targets may change along a direction that is narrow, so those are always kept.
        shares = jnp.float32(task.counts)[:, None] / jnp.maximum(task.counts.sum(), 1e-30)
        targets = task.targets[:, : directions // 2]
        centred = shares * (targets - (shares * targets).sum(axis=0, keepdims=True))
        span = main_directions(key, sample, matmul(centred.T, task.inputs).T, directions)
    return Whitening.of(sample, power=0.25, floor=0.1, span=span)
