"""What a net made of its data: its answers against the true ones, and its view of series."""

import textwrap
from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tramjax.analysis.models import Findings
from tramjax.errors import InputError
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Coded, Reading
from tramjax.io.reading.sheet import Source
from tramjax.models.fitting import Fitted
from tramjax.models.model import Model
from tramjax.models.scores import Predictions, values_of
from tramjax.nets.leaky import LeakyNet
from tramjax.nets.series import SeriesNet
from tramjax.plots.nets import findings
from tramjax.plots.runs import overview
from tramjax.plots.style import COLOURS, literal, new_figure
from tramjax.tasks.automata import MOST_DRAWN

MOST_PANELS = 4
CAPTION_WIDTH = 60
MOST_STEPS, MOST_RECORDINGS = 4000, 12
MOST_NUMBERED = 26
"""The most classes whose counts are written in a confusion matrix. More would be illegible."""


def training(
    fitted: Fitted, data: Dataset | None, title: str, found: Findings | None = None
) -> Figure:
    """Return the most informative figure of a training run, which `train --plot` draws.

    `found` is the model's analysis, which is drawn if it is a small automaton.
    """
    net = fitted.model.net
    if found and 0 < (found.facts.get("states") or 0) <= MOST_DRAWN:
        return findings(found, title)
    if data is not None and data.encoding.when == "each step" and not data.is_exact:
        return _held_out_steps(fitted.model, data, title)
    if data is None or data.encoding.when == "each step" or not fitted.predictions:
        return overview(fitted.runs, title)
    if not isinstance(net, SeriesNet):  # only this net has signs to show beside its series
        caption = textwrap.fill(f"answers {fitted.how}", CAPTION_WIDTH)
        return answers(fitted.predictions, f"{title}\n{caption}")
    classes = data.encoding.targets[0]
    figure = examples(net, data.coded.each(), classes.chosen(data.targets), classes.levels)
    figure.suptitle(literal(title))
    return figure


def _held_out_steps(model: Model, data: Dataset, title: str) -> Figure:
    holdout_mask = data.holdout.mask
    numbers = np.flatnonzero(holdout_mask if holdout_mask.any() else ~holdout_mask)
    rows = data.coded.rows_of(numbers)
    truth = np.where(data.scored[rows, None], data.targets[rows], np.nan)
    # With folds, other nets gave the score, and this one has seen every step.
    which = "held out" if holdout_mask.any() and not data.holdout.by_folds else "seen in training"
    coded, column = data.coded_of(numbers), data.encoding.targets[0]
    if not data.encoding.real and len(truth) > MOST_STEPS:
        coded, truth = _one_of_each_class(coded, truth, column.chosen(truth[:, : column.width]))
    return _along_time(model, coded, truth, f"{title}: steps that were {which}")


def _one_of_each_class(
    coded: Coded, truth: np.ndarray, classes: np.ndarray
) -> tuple[Coded, np.ndarray]:
    """Keep the start of each class's first recording, if every recording has a single label."""
    labels = classes[coded.firsts]
    if (classes != np.repeat(labels, coded.lengths)).any():
        return coded, truth
    shown = np.sort(np.unique(labels, return_index=True)[1])[:MOST_RECORDINGS]
    lengths = coded.lengths[shown].clip(max=MOST_STEPS // len(shown))
    rows = np.concatenate(list(map(np.arange, coded.firsts[shown], coded.firsts[shown] + lengths)))
    return Coded(coded.values[rows], lengths), truth[rows]


def recording(model: Model, source: Source, reading: Reading | None = None) -> Figure:
    """Plot a recording's first steps: its signal, true and predicted answers, and neurons."""
    encoding = model.encoding
    if encoding.when != "each step":
        raise InputError("only a net that answers at each step has a picture of its answers")
    first = next(model.stream(source, reading))
    truth = np.full(first.prediction.scores.shape, np.nan)
    for found in first.predictions():
        column = found.column
        if column.name == encoding.targets[0].name and found.places is not None:
            found = found if encoding.real else found.rows(found.truth < len(column.levels))
            coded = column.coded(found.truth)[None] if encoding.real else column.signs(found.truth)
            truth[found.places[:, 0], : column.width] = coded.T  # type: ignore[index]
    return _along_time(model, encoding.encode(first.cases), truth, first.cases.sheet.source)


def _along_time(model: Model, coded: Coded, truth: np.ndarray, title: str) -> Figure:
    """Plot the first target over time. `truth` holds the coded targets, with NaN where unknown."""
    net, encoding, column = model.net, model.encoding, model.encoding.targets[0]
    ends = np.unique(np.cumsum(coded.lengths).clip(max=MOST_STEPS))[:MOST_RECORDINGS]
    coded = Coded(coded.values[: ends[-1]], np.diff(ends, prepend=0))
    predicted = values_of(encoding.predict(net, coded, None), encoding)[:, : column.width]
    truth = truth[: ends[-1], : column.width]
    is_linear = isinstance(net, LeakyNet) and net.is_linear_alone
    has_states = hasattr(net, "states") and not is_linear
    figure = new_figure(12, 7 if has_states else 4.5, title)
    heights = [2, 2 if encoding.real else 1, 3][: 2 + has_states]
    signal, labels, *neurons = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    firsts = np.cumsum([0, *(c.width for c in encoding.inputs)])
    channels = encoding.inputs[: 2 * MOST_CHANNELS]
    for n, x in enumerate(coded.values.T[firsts[: len(channels)]]):
        signal.plot((x - x.mean()) / (np.ptp(x) or 1) - n, color="dimgrey", linewidth=0.5)
    signal.set_yticks(-np.arange(len(channels)), [literal(c.name[:20]) for c in channels])
    signal.set_xlim(-0.5, ends[-1] - 0.5)
    if encoding.real:
        labels.plot(column.decode(truth), color="black", linewidth=1, label="true")
        labels.plot(column.decode(predicted), color=COLOURS[1], linewidth=0.8, label="predicted")
        labels.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:
        count = len(column.levels)
        colours = (
            COLOURS[:count]
            if count <= len(COLOURS)
            else colormaps["turbo"](np.linspace(0, 1, count))
        )
        places = [
            np.where(np.isnan(truth[:, 0]), np.nan, column.chosen(truth)),
            column.chosen(predicted),
        ]
        labels.imshow(
            places,
            ListedColormap(colours),
            vmin=-0.5,
            vmax=count - 0.5,
            aspect="auto",
            interpolation="none",
        )
        labels.axhline(0.5, color="white", linewidth=3)
        labels.set_yticks([0, 1], ["true", "predicted"])
        keys = [
            Patch(color=c, label=literal(name[:20]))
            for name, c in zip(column.levels, colours, strict=True)
        ]
        figure.legend(
            handles=keys[:MOST_NUMBERED], loc="outside lower center", ncols=8, frameon=False
        )
    labels.set_ylabel(literal(column.name))
    for ax in neurons:
        # Each recording is padded to one length, so that they share compiled code.
        padded = (np.resize(x, (coded.lengths.max(), x.shape[1])) for x in coded.each())
        states = [np.asarray(net.states(x))[:n] for x, n in zip(padded, coded.lengths, strict=True)]  # type: ignore[attr-defined]
        ax.imshow(np.vstack(states).T, "Greys", vmin=-1, vmax=1.5, aspect="auto")
        ax.set_ylabel("neurons, quick to slow (dark is +1)")
    for ax in (signal, labels, *neurons):
        for end in ends[:-1]:
            ax.axvline(end - 0.5, color="black", linewidth=1, linestyle=":")
    ax.set_xlabel("step")
    return figure


def answers(found: Sequence[Predictions], title: str) -> Figure:
    """Plot a panel for each target: its confusion matrix, or predicted against true values."""
    shown = found[:MOST_PANELS]
    side = max(5, 0.3 * min(max(len(one.column.levels) for one in shown), 30))
    figure = new_figure(side * len(shown) + 1, side, title)
    for ax, one in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        (_predicted_against_true if one.column.kind == "number" else confusion)(ax, one)
    return figure


def confusion(ax: Axes, found: Predictions) -> None:
    levels = [literal(level[:20]) for level in found.column.levels]
    counts = np.zeros((len(levels), len(levels)), int)
    found = found.rows(found.truth < len(levels))
    np.add.at(counts, (found.truth, found.predicted), 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="share of the true class")
    if len(levels) <= MOST_NUMBERED:
        for true, predicted in np.argwhere(counts):
            colour = "white" if shares[true, predicted] > 0.6 else "black"
            size = 11 if len(levels) <= 10 else 7
            ax.text(
                predicted,
                true,
                counts[true, predicted],
                ha="center",
                va="center",
                c=colour,
                size=size,
            )
    step = -(-len(levels) // 50)
    ticks, are_long = range(0, len(levels), step), sum(map(len, levels)) > 40
    ax.set_xticks(ticks, levels[::step], rotation=90 if are_long else 0)
    ax.set_yticks(ticks, levels[::step])
    name = literal(found.column.name)
    ax.set(xlabel=f"predicted {name}", ylabel=f"true {name}")


def _predicted_against_true(ax: Axes, found: Predictions) -> None:
    opacity = float(np.clip(200 / len(found.truth), 0.15, 0.8))
    ax.scatter(found.truth, found.predicted, s=14, color=COLOURS[0], alpha=opacity, linewidths=0)
    middle = float(found.truth.mean())
    ax.axline((middle, middle), slope=1, color="grey", linewidth=1, label="predicted = true")
    name = literal(found.column.name)
    ax.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(frameon=False)


MOST_CLASSES = 6
MOST_CHANNELS = 3
SERIES_A_CLASS = 4


def examples(
    net: SeriesNet,
    series: Sequence[ArrayLike],
    labels: ArrayLike,
    names: Sequence[str] | None = None,
) -> Figure:
    """Plot a few series of each class, and beneath them the neurons' states on the bold one.

    `names` gives each label's name. At most six classes and three channels are shown.
    """
    labels = np.asarray(labels)
    if labels.shape != (len(series),) or not labels.size:
        raise InputError("give one label for each series, and at least one series")
    classes = np.unique(labels)
    shown = classes[:MOST_CLASSES]
    figure = new_figure(1 + 3 * len(shown), 5)
    axes = figure.subplots(2, len(shown), sharex="col", sharey="row", squeeze=False)
    spacings = np.resize(net.spacings, net.hidden)
    order = np.argsort(spacings, kind="stable")
    for label, above, below in zip(shown, *axes, strict=True):
        chosen = [np.asarray(series[n]) for n in np.flatnonzero(labels == label)[:SERIES_A_CLASS]]
        for number, x in enumerate(chosen):
            width, alpha = (0.8, 0.35) if number else (1.6, 1)
            for channel, values in enumerate(x.reshape(len(x), -1).T[:MOST_CHANNELS]):
                above.plot(values, color=COLOURS[channel], linewidth=width, alpha=alpha)
        above.set_title(f"class {label}" if names is None else literal(names[label]))
        states = np.asarray(net.states(chosen[0]))[:, order]
        below.imshow(states.T, cmap="Greys", vmin=-1, vmax=1.5, aspect="auto", interpolation="none")
        below.set(xlabel="step", xlim=(-0.5, max(map(len, chosen)) - 0.5))
    axes[0, 0].set_ylabel("coded value")
    axes[1, 0].set_ylabel("neurons, by spacing (dark is +1)")
    values, firsts = np.unique(spacings[order], return_index=True)
    axes[1, 0].set_yticks(firsts, map(str, values))
    if len(classes) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(classes)} classes")
    return figure
