"""Series of each class, and what a net's neurons make of them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike
from matplotlib.figure import Figure

from tramjax.errors import InputError
from tramjax.nets.series import SeriesNet
from tramjax.plots.style import COLOURS, literal, new_figure

MOST_CLASSES = 6
MOST_CHANNELS = 3
SERIES_A_CLASS = 4


def examples(
    net: SeriesNet,
    series: Sequence[ArrayLike],
    labels: ArrayLike,
    names: Sequence[str] | None = None,
) -> Figure:
    """A few series of each class, with the neurons' states on the bold one beneath.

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
    axes[0, 0].set_ylabel("value")
    axes[1, 0].set_ylabel("neurons, by spacing (dark is +1)")
    values, firsts = np.unique(spacings[order], return_index=True)
    axes[1, 0].set_yticks(firsts, map(str, values))
    if len(classes) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(classes)} classes")
    return figure
