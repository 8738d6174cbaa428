"""Forecasts with defaults, beside reservoirpy, a linear autoregression and the last value.

Each method learns a series' first part, and is scored on rows that `fit_forecast` was never given.
reservoirpy has as many neurons, and `searched` tries the same settings on the same held-out rows.
The linear one is statsmodels', with its lags chosen by AIC. The defaults were chosen on other
series and seeds. The full run needs the extra `rivals`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import tramjax as tj
from tramjax.models.forecasting import ECHO, HIDDEN, SHARE, horizons
from tramjax.nets.loop import continuations
from tramjax.plots.style import COLOURS, new_figure

VALID, LYAPUNOV_STEPS = 0.4, 55
LEARNT = 5000
PLAIN = {"ridge": 1e-7, "input_scale": 0.3, "recurrent_scale": 0.9, "tau": 1.0}

Method = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""From a series, the rows at which to begin, and a number of steps, to a forecast from each."""


def lorenz(seed: int, steps: int = LEARNT + 5000) -> np.ndarray:
    def flow(_: float, v: np.ndarray) -> list[float]:
        return [10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]]

    times, start = 0.02 * np.arange(1000, 1000 + steps), np.random.default_rng(seed).normal(size=3)
    return solve_ivp(flow, (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-10).y.T


def mackey_glass(seed: int, steps: int = LEARNT + 5000) -> np.ndarray:
    """With a delay of 17, by Heun's method in steps of 0.1, of which each tenth is kept."""
    x = list(np.random.default_rng(seed).uniform(0.8, 1.2) + np.zeros(171))
    for _ in range(10 * (steps + 500)):
        early, late = (0.2 * old / (1 + old**10) for old in x[-171:-169])
        slope = early - 0.1 * x[-1]
        x.append(x[-1] + 0.05 * (slope + late - 0.1 * (x[-1] + 0.1 * slope)))
    return np.array(x[-10 * steps :: 10])[:, None]


def measured(name: str, _: int) -> np.ndarray:
    from statsmodels import datasets

    return getattr(datasets, name).load_pandas().data.iloc[:, -1:].ffill().to_numpy()


# How each is made, its seeds, and how far ahead it is scored.
SERIES: dict[str, tuple[Callable[[int], np.ndarray], int, int]] = {
    "Lorenz": (lorenz, 5, 110),
    "Mackey-Glass": (mackey_glass, 3, 84),
    "sunspots": (functools.partial(measured, "sunspots"), 3, 11),
    "CO2": (functools.partial(measured, "co2"), 3, 52),
}


def run(quick: bool) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for name, (make, seeds, ahead) in list(SERIES.items())[: 1 if quick else None]:
        for seed in range(1 if quick else seeds):
            series = make(seed)
            count = 200 if quick else min(LEARNT, len(series) * 4 // 5)
            series = (series - series[:count].mean(axis=0)) / series[:count].std(axis=0)
            steps = 1100 if name == "Lorenz" else ahead
            origins = np.unique(np.linspace(count, len(series) - steps, 40).astype(int))
            truth = series[origins[:, None] + np.arange(steps)]
            rule = tj.rules.Force(every=0) if quick else None
            model = tj.models.fit_forecast(series[:count], rule, seed=seed).model
            methods: dict[str, Method] = {"tramjax": functools.partial(_ours, model)}
            if not quick:
                methods["reservoirpy"] = _reservoir(series[:count], seed, PLAIN)
                methods["reservoirpy, searched"] = _searched(series[:count], seed)
                methods["linear"] = _linear(series[:count])
            methods["last value"] = lambda x, origins, n: x[origins - 1, None].repeat(n, axis=1)
            for method, forecast in methods.items():
                found = forecast(series, origins, steps)
                labels = {"series": name, "seed": seed, "method": method}
                chosen = model.configuration["net"] if method == "tramjax" else None
                rows.append(labels | {"chosen": chosen} | _scores(found, truth, ahead, name))
                if seed == 0 and method == "tramjax":
                    shown = enumerate(zip(found[0, :700, 0], truth[0, :700, 0], strict=True), 1)
                    rows += [labels | {"step": n, "said": a, "truth": b} for n, (a, b) in shown]
    return pd.DataFrame(rows)


def _scores(found: np.ndarray, truth: np.ndarray, ahead: int, name: str) -> dict[str, float]:
    squares = _squares(found, truth)
    errors = np.sqrt(squares.mean(axis=0))
    scores = {"first": errors[0], "ahead": ahead, "last": errors[ahead - 1]}
    valid = np.minimum.accumulate(squares < VALID**2, axis=1).sum(axis=1) / LYAPUNOV_STEPS
    return scores | ({"valid": np.median(valid)} if name == "Lorenz" else {})


def _squares(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return ((np.nan_to_num(found, nan=1e9).clip(-1e9, 1e9) - truth) ** 2).mean(axis=2)


def _ours(model: Any, series: np.ndarray, origins: np.ndarray, steps: int) -> np.ndarray:
    coded = continuations(model.net, model.encoding.coded(series), origins, steps)
    rows = model.encoding.decode(np.asarray(coded, float).reshape(-1, series.shape[1]))
    return rows.to_numpy().reshape(coded.shape)


def _reservoir(learnt: np.ndarray, seed: int, settings: dict[str, float]) -> Method:
    """Built and fitted by reservoirpy. Its weights are run here, from all the origins at once."""
    from reservoirpy.nodes import Reservoir, Ridge

    scale, leak = settings["input_scale"], 1 / settings["tau"]
    neurons = Reservoir(
        HIDDEN,
        sr=settings["recurrent_scale"],
        lr=leak,
        input_scaling=scale,
        input_connectivity=1.0,
        bias=np.random.default_rng(seed).uniform(-1, 1, HIDDEN),
        seed=seed,
    )
    skipped = min(100, len(learnt) // 10)
    states = neurons.run(learnt[:-1])
    readout = Ridge(settings["ridge"]).fit(states[skipped:], learnt[skipped + 1 :])

    def forecast(series: np.ndarray, origins: np.ndarray, steps: int) -> np.ndarray:
        state = np.vstack([states, neurons.run(series[len(states) :])])[origins - 1]
        found = []
        for _ in range(steps):
            found.append(state @ readout.Wout + readout.bias)
            field = neurons.W @ state.T + neurons.Win @ found[-1].T
            state = state + leak * (np.tanh(field.T + neurons.bias) - state)
        return np.stack(found, axis=1)

    return forecast


def _searched(learnt: np.ndarray, seed: int) -> Method:
    block = round(SHARE * len(learnt))
    first, ahead = len(learnt) - 2 * block, min(block // 3, 256)
    origins = np.linspace(first, len(learnt) - ahead, 96).astype(int)
    truth = learnt[origins[:, None] + np.arange(ahead)]

    @functools.cache
    def error(*values: float) -> float:
        method = _reservoir(learnt[:first], seed, dict(zip(ECHO, values, strict=True)))
        squares = _squares(method(learnt, origins, ahead), truth).mean(axis=0)
        return float(np.log(squares[np.array(horizons(ahead)) - 1]).mean())

    best = {name: values[0] for name, values in ECHO.items()}
    for name in [*ECHO, *ECHO]:
        best = min((best | {name: v} for v in ECHO[name]), key=lambda s: error(*s.values()))
    return _reservoir(learnt, seed, best)


def _linear(learnt: np.ndarray) -> Method:
    from statsmodels.tsa.api import VAR, AutoReg

    most = min(60, len(learnt) // 8)
    if learnt.shape[1] > 1:
        weights = VAR(learnt).fit(12, ic="aic").params
    else:
        fits = [AutoReg(learnt[:, 0], lags, hold_back=most).fit() for lags in range(1, most + 1)]
        weights = min(fits, key=lambda fit: fit.aic).params[:, None]
    lags = len(weights[1:]) // learnt.shape[1]

    def forecast(series: np.ndarray, origins: np.ndarray, steps: int) -> np.ndarray:
        rows = [series[origins - back] for back in range(lags, 0, -1)]
        for _ in range(steps):
            rows.append(weights[0] + np.hstack(rows[: -lags - 1 : -1]) @ weights[1:])
        return np.stack(rows[lags:], axis=1)

    return forecast


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Medians over the seeds."""
    scored = table[table.step.isna()]
    medians = scored.groupby(["series", "method"], sort=False)[["first", "last", "valid"]].median()
    lines = {"Lorenz: Lyapunov times valid": medians.valid["Lorenz"].map("{:.1f}".format)}
    for name, ahead in scored.groupby("series", sort=False).ahead.first().items():
        errors = medians.loc[name].map("{:.2g}".format)
        lines[f"{name}: 1 and {ahead:.0f} ahead"] = errors["first"] + ", " + errors["last"]
    return pd.DataFrame(lines).T.reset_index(names="series")


def plot(table: pd.DataFrame) -> Figure:
    shown = table[table.step.notna()].groupby("series", sort=False)
    figure = new_figure(11, 1 + 1.7 * len(shown))
    for (name, rows), ax in zip(
        shown, figure.subplots(len(shown), squeeze=False)[:, 0], strict=True
    ):
        ax.plot(rows.step, rows.truth, color="0.7", lw=3, label="the truth")
        ax.plot(rows.step, rows.said, color=COLOURS[0], lw=1, label="the first forecast of seed 0")
        ax.set_ylabel(name)
    figure.supxlabel("rows ahead; values are in deviations", fontsize="medium")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure
