"""Model selection for recordings and series, by cross-validation within the training set.

The linear model is cheap, so it picks a frame's length first. Short trainings then choose between
the samples and those frames, and the longest time constant. Their held-out scores also give the
linear model's share in the outputs, and how long an answer is held.
"""

import concurrent.futures
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError, check_choice
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Coded
from tramjax.io.coding.holdout import FEWEST_TO_SCORE, Holdout
from tramjax.io.coding.steps import run_steps
from tramjax.models.folds import Folds, runs_in, sampled
from tramjax.models.hold import Hold, best_hold
from tramjax.models.linear import Linear, at_rows, averaged, in_frames, rows_at
from tramjax.nets.base import Net
from tramjax.nets.front_end import FRAMES, feature_count, hop_ends, hop_of
from tramjax.nets.leaky import MAX_WINDOW, LeakyNet
from tramjax.rules.base import Rule
from tramjax.rules.tram import Tram
from tramjax.rules.tram.leaky import HIDDEN, PASSES, TramSignals
from tramjax.rules.tram.series import TramSeries
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import label_duration, longest
from tramjax.training.driver import strong

MOST_FEATURES = 1024
SPELL_SHARES = (16, 64, 4, 1)
"""The linear model's average spans the time for which a label lasts, over one of these. It takes
the first if no label changes within a recording, since then nothing shows what a delay costs."""
FEWEST_ROWS = 4
"""The fewest hops for which a label, or a series, must last."""
REAL_WINDOWS = (0, 2, 4)
SHORT_SERIES = 0.02
"""The share of the series that may be shorter than a hop."""
SERIES_WINDOWS, MOST_SERIES_ROWS = 4, 512
NEARLY_AS_GOOD, NO_DIFFERENCE = 1.05, 0.002
"""A ratio of two errors, and a difference of two, too small to tell candidates apart."""
LOSS_RATIO = 1.25
"""A log's frame may have this many times the least log loss."""
RAW_TRIAL, FRAMES_TRIAL = 8, 3
"""How many times shorter a trial is than the training itself: on samples, and on frames."""
FEWEST_IN_TRIAL = 800
"""Where the user shortens the training, a trial's iteration still shows this many windows."""
FRAMES_SHARE = 4
"""A net overfits a short log's frames sooner, so it is shown up to this many times fewer."""
SERIES_TRIAL = (256, 2048)
"""The fewest and the most series that an iteration of the series net's trial shows."""
CLEAR_LEAD = 3
"""A lead of this many standard errors skips the series net's remaining folds."""
FRAMES_LEAD = 0.85
"""A short trial favours frames, so their error must be under this share of the samples'."""
NEARLY_PERFECT = 0.01
"""Below this error on frames, a longer training on the samples has nothing left to win."""
MUCH_ERROR, NETS_LEAD = 0.1, 0.75
"""Slower neurons are tried above this error, if it is under this share of the linear model's."""
SLOWER, SLOWEST = 2, 8
LINEAR_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
HOPELESS = 2
"""A linear model with this many times the net's error gets no share: only luck could help."""
MOST_HOLD_ROWS = 2**17
TIME_SCALES = ("taps", "spacing", "slowest", "pooling", "stretch", "batch")
"""The options that count a net's steps. Giving one also chooses to read the samples."""


class Baseline(NamedTuple):
    """A linear model, and for each fold a model that was fitted without that fold."""

    model: Linear
    by_fold: list[Linear]
    scores: np.ndarray
    """The out-of-fold scores at the sampled answers."""
    error: float


class Candidate(NamedTuple):
    """A net's settings, and the blend of it and a linear model that did best."""

    rule: Any
    baseline: Baseline
    own_error: float
    """The error of the net alone."""
    error: float
    linear_share: float = 0.0
    gains: tuple[float, float] = (1.0, 0.0)
    """The factors on the net's scores, and on the linear model's."""
    row_scores: np.ndarray | None = None
    """The net's out-of-fold scores after each row of frames. None for a series net."""
    slowest: int = -1

    @property
    def frame(self) -> int:
        return 1 if self.row_scores is None else self.baseline.model.frame

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "net": "series" if self.row_scores is None else "leaky",
            "frame": self.frame,
            "time_constant": hop_of(self.frame) << self.slowest if self.slowest >= 0 else None,
            "linear_share": self.linear_share,
            "net_error": float(self.own_error),
            "linear_error": self.baseline.error,
            "error": float(self.error),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """What to train, and what to make of the trained net."""

    data: Dataset
    """The dataset, in frames if the net reads them."""
    rule: Rule
    baseline: Linear | None = None
    chosen: Candidate | None = None
    hold: Hold = dataclasses.field(default_factory=Hold)
    tried: tuple[Candidate, ...] = ()

    def finished(self, net: Net) -> Net:
        """Return the trained net behind its front end, blended with the linear model."""
        if self.chosen is None or not isinstance(net, LeakyNet):
            return net
        (own, other), linear = self.chosen.gains, self.chosen.baseline.model
        weights, offset = (np.float32(other * part) for part in (linear.weights, linear.offset))
        return net.replace(
            frame=linear.frame,
            channels=sum(column.width for column in self.data.encoding.inputs),
            windows=linear.windows,
            linear=weights if other else None,
            readout=own * net.readout,
            direct=None if net.direct is None else own * net.direct,
            offset=own * net.offset + offset,
            hold=self.hold.steps,
            margin=self.hold.margin,
        )

    def facts(self, net: Net) -> dict[str, Any]:
        """Return what was chosen, as plain values. Times are in samples."""
        if self.baseline is None:
            return {}
        found: dict[str, Any] = {"linear_frame": self.baseline.frame}
        if self.chosen is None:
            return found
        found["candidates"] = [candidate.facts for candidate in self.tried]
        found |= self.chosen.facts | {"hold": self.hold.steps * hop_of(self.chosen.frame)}
        found["margin"] = self.hold.margin
        is_teachable = isinstance(net, LeakyNet) and net.class_means is not None
        return found | {"kept": vars(net)["kept"] if is_teachable else None}


class Selector:
    """The model selector of one dataset. It caches the frames, which all the splits share."""

    def __init__(
        self, data: Dataset, rule: Rule, frame: int | None, init: Net | None, seed: int
    ) -> None:
        check_choice("frame", frame, FRAMES)
        self.data, self.rule, self.key = data, rule, jax.random.key(seed)
        self.is_series = data.encoding.layout == "series"
        self.framed = functools.cache(functools.partial(in_frames, data))
        self.averages = functools.cache(self._averages)
        self.answers = self.steps = sampled(np.flatnonzero(data.scored))
        if self.is_series:
            self.steps = np.cumsum(data.coded.lengths)[self.answers] - 1
        self.init = init.plain() if isinstance(init, LeakyNet) else init
        is_measured = self.is_series or (
            data.encoding.layout == "steps" and data.whole.family == "streams"
        )
        channels = data.coded.values.shape[1]
        self.applies = is_measured and channels <= MOST_FEATURES
        given = vars(rule) | dict(vars(rule).get("switches", ())) | vars(rule).get("rates", {})
        self.given = given
        is_tuned = isinstance(rule, Tram) and rule.preset == "tuned"
        is_bare = is_tuned and not (given["switches"] or given["rates"]) and init is None
        if is_tuned and self.is_series and ((frame or 1) > 1 or isinstance(init, LeakyNet)):
            self.rule = rule = rule.replace(preset="recurrent").sized(HIDDEN)
        kind = type(rule.options(data.whole)) if self.applies and isinstance(rule, Tram) else None
        self.is_leaky = self.applies and (kind is TramSignals or isinstance(rule, TramSignals))
        self.may_leak = self.is_leaky or (kind is TramSeries and is_bare and frame is None)
        self.may_slow = init is None and all(given.get(n) is None for n in ("slowest", "stretch"))
        if isinstance(init, LeakyNet):
            if frame not in (None, init.frame):
                raise InputError(f"the starting net has --frame {init.frame}, which it must keep")
            frame = init.frame
        if (frame or 1) > 1:
            self._check_frame(frame or 1)
        has_scales = any(given.get(name) is not None for name in TIME_SCALES)
        self.frame = 1 if frame is None and has_scales else frame

    def _averages(self, frame: int, windows: tuple[int, ...]) -> np.ndarray:
        """Return the frames' running averages at the sampled answers."""
        rows = rows_at(self.data.recordings, frame, self.steps)
        return averaged(self.framed(frame).recordings, windows)[rows]

    def _check_frame(self, frame: int) -> None:
        if not self.is_leaky:
            raise InputError("a frame is for TRAM's leaky net, on recordings of measurements")
        if hop_of(frame) > (median := np.median(self.data.recordings.lengths)):
            raise InputError(
                f"the median recording has {median:,.0f} samples, too few for --frame {frame}"
            )
        if self.framed(frame).scored.sum() < FEWEST_TO_SCORE:
            raise InputError(f"the recordings are too few or too short for --frame {frame}")
        if feature_count(frame, self.data.coded.values.shape[1]) > MOST_FEATURES:
            raise InputError(f"frames of so many channels have over {MOST_FEATURES:,} features")

    def select(self, holdout: Holdout, cases: np.ndarray) -> Selection:
        """Select a model from the flagged cases alone. Folds keep `holdout`'s groups whole."""

        def data_in(frame: int) -> Dataset:
            data = self.framed(frame)
            return data if holdout is data.holdout else dataclasses.replace(data, holdout=holdout)

        plain = Selection(data=data_in(1), rule=self.rule)
        is_enough = self.data.scored.sum() >= FEWEST_TO_SCORE
        if not (self.applies and is_enough):
            return plain
        if len((folds := Folds(plain.data, cases, self.answers)).numbers) < 2:
            return plain
        search = _Search(self, folds)
        baseline = min(map(search.baseline, search.frames), key=lambda found: found.error)
        plain = dataclasses.replace(plain, baseline=baseline.model)
        if not self.may_leak:
            return plain
        tried = search.candidates(baseline)
        chosen = tried[0]
        for other in tried[1:]:
            if _is_better(other, chosen):
                chosen = other
        if chosen.linear_share == 1 and self.frame is None:
            baseline = chosen.baseline  # it is nearly as good as the best, and is what answers
        return Selection(
            data=data_in(chosen.frame),
            rule=chosen.rule,
            baseline=baseline.model,
            chosen=chosen,
            hold=search.best_hold(chosen),
            tried=tuple(tried),
        )


class _Search:
    """The candidates for one training set."""

    def __init__(self, selector: Selector, folds: Folds) -> None:
        self.selector, self.folds, self.data = selector, folds, (data := selector.data)
        self.is_series, self.encoding = selector.is_series, data.encoding
        self.recordings, self.steps = data.recordings, selector.steps[folds.is_kept]
        self.spell = int(np.median(self.recordings.lengths))
        if not (self.is_series or self.encoding.real):
            counted = data.scored & (folds.of_all >= 0)
            self.spell = label_duration(data.targets[counted], counted, self.recordings.lengths)
        owners = np.searchsorted(self.recordings.firsts, self.steps, "right")
        self.has_changes = np.diff(self.folds.truth, axis=0)[np.diff(owners) == 0].any()
        self.baseline = functools.cache(self._baseline)

    @property
    def frames(self) -> list[int]:
        """The frame lengths that leave a label enough hops, and a series not too many."""
        channels, most = self.recordings.values.shape[1], self.spell // FEWEST_ROWS
        if self.is_series:
            most = min(most, np.quantile(self.recordings.lengths, SHORT_SERIES))
        elif self.encoding.real or not self.has_changes:
            most = self.spell // SPELL_SHARES[0]
        fit = [f for f in FRAMES if feature_count(f, channels) <= MOST_FEATURES]
        fit = [f for f in fit if hop_of(f) <= most or f == 1]
        if self.is_series:
            return [f for f in fit if self.spell // hop_of(f) <= MOST_SERIES_ROWS] or fit[-1:]
        return fit

    def _windows(self, frame: int) -> list[tuple[int, ...]]:
        rows = max(self.spell // hop_of(frame), 1)
        whole = min((rows - 1).bit_length(), MAX_WINDOW)
        if self.is_series:  # several windows tell the early part from the late
            found = [(whole,), tuple(range(whole, -1, -1))[:SERIES_WINDOWS]]
        elif self.encoding.real:
            found = [(0,), REAL_WINDOWS]
        else:
            shares = SPELL_SHARES if self.has_changes else SPELL_SHARES[:1]
            found = [(min(max(rows // n, 1).bit_length() - 1, MAX_WINDOW),) for n in shares]
        features = feature_count(frame, self.recordings.values.shape[1])
        return [w for w in dict.fromkeys(found) if len(w) * features <= MOST_FEATURES]

    def _baseline(self, frame: int) -> Baseline:
        """Fit the linear model on this frame, with the windows that suit it best."""
        places, found = rows_at(self.recordings, frame, self.steps), []
        for windows in self._windows(frame):
            x = self.selector.averages(frame, windows)[self.folds.is_kept].astype(float)

            def fitted(flags: np.ndarray, x: np.ndarray = x, w: Any = windows) -> Linear:
                flags = flags & (places >= 0) if (flags & (places >= 0)).any() else flags
                return Linear.fit(frame, w, x[flags], self.folds.truth[flags], self.encoding)

            by_fold = [fitted(self.folds.of_each != k) for k in self.folds.numbers]
            scores = self.folds.held_out([model.scores(x) for model in by_fold], self.folds.of_each)
            scores[places < 0] = 0
            found.append(
                Baseline(fitted(self.folds.of_each >= 0), by_fold, scores, self.folds.error(scores))
            )
        return min(found, key=lambda baseline: baseline.error)

    def _best_frame(self) -> int:
        """Return a frame that is nearly the best: for a log the shortest, which answers soonest.

        A series takes the longest, which leaves the fewest steps to learn from.
        """
        frames = self.frames
        if not self.is_series:
            # Errors near 0 can't tell frames apart, but the log loss still shows a thin margin.
            losses = [self._log_loss(self.baseline(frame).scores) for frame in frames]
            frames = [
                f for f, x in zip(frames, losses, strict=True) if x <= LOSS_RATIO * min(losses)
            ]
        bound = NEARLY_AS_GOOD * min(self.baseline(f).error for f in frames) + NO_DIFFERENCE
        frames = [frame for frame in frames if self.baseline(frame).error <= bound]
        return frames[-1] if self.is_series else frames[0]

    def _log_loss(self, scores: np.ndarray) -> float:
        return self.folds.log_loss(self.folds.temperature(scores) * scores)

    def candidates(self, baseline: Baseline) -> list[Candidate]:
        """Try the candidates, and return them with the simplest first."""
        selector, rule, found = self.selector, self.selector.rule, []
        frames = [selector.frame] if selector.frame else sorted({1, self._best_frame()})
        if not selector.is_leaky:
            candidate, is_beaten = self._series_net(baseline)
            if not is_beaten:
                return [candidate]
            rule = rule.replace(preset="recurrent").sized(HIDDEN)
            found, frames = [candidate], frames[-1:]
        with concurrent.futures.ThreadPoolExecutor() as pool:  # most of the time is compiling
            found += pool.map(functools.partial(self._leaky_net, rule), frames)
        best = min(found, key=lambda candidate: candidate.error)
        while selector.may_slow and not self.is_series and self._needs_memory(best, baseline):
            slowest = best.slowest + SLOWER
            found.append(self._leaky_net(rule.replace(slowest=slowest), best.frame))
            if found[-1].error > best.error / NEARLY_AS_GOOD:
                break
            best = found[-1]
        return found

    def _needs_memory(self, best: Candidate, baseline: Baseline) -> bool:
        has_room = 2**best.slowest < longest(self.selector.framed(best.frame).whole) / 4
        leads = MUCH_ERROR < best.own_error < NETS_LEAD * baseline.error
        return leads and has_room and best.slowest + SLOWER <= SLOWEST

    def _series_net(self, baseline: Baseline) -> tuple[Candidate, bool]:
        """Return the series net, and whether the linear model wins by over two standard errors."""
        rule, whole = self.selector.rule, self.data.whole
        trial = rule.replace(hidden=min(vars(rule)["hidden"] or HIDDEN, HIDDEN)).options(whole)
        trial = trial.replace(shown=int(np.clip(whole.count, *SERIES_TRIAL)))
        # The same series for every split, so that they share compiled code.
        judged = self.selector.answers[:: len(self.selector.answers) // SERIES_TRIAL[0] | 1]
        coded, scores = self.data.coded_of(judged), np.zeros_like(self.data.targets)
        nets = self._trials(trial, self.data, self.folds.of_all)
        for k, net in zip(self.folds.numbers, nets, strict=True):
            own = self.folds.of_all[judged] == k
            scores[judged[own]] = self.encoding.predict(net, coded, None).scores[own]
            is_judged = np.isin(self.folds.answers, judged) & (self.folds.of_each <= k)
            errors = self.folds.errors(scores[self.folds.answers])[is_judged]
            lead = errors - self.folds.errors(baseline.scores)[is_judged]
            standard_error = lead.std() / math.sqrt(len(lead)) if len(lead) > 1 else math.inf
            if len(lead) >= FEWEST_TO_SCORE and abs(lead.mean()) >= CLEAR_LEAD * standard_error:
                break
        is_beaten = lead.mean() > 2 * standard_error
        return Candidate(rule, baseline, errors.mean(), errors.mean()), is_beaten

    def _leaky_net(self, rule: Rule, frame: int) -> Candidate:
        data = self.selector.framed(frame)
        options = rule.options(data.whole)
        if frame > 1 and not self.is_series and self.selector.given.get("shown") is None:
            passes = 2 * PASSES * len(data.scored) // options.stretch // options.cycle
            shown = int(np.clip(passes, options.shown // FRAMES_SHARE, options.shown))
            rule, options = rule.replace(shown=shown), options.replace(shown=shown)
        shorter = RAW_TRIAL if frame == 1 else FRAMES_TRIAL
        fewest = min(self.selector.given.get("shown") or 0, FEWEST_IN_TRIAL)
        trial = options.replace(shown=max(-(-options.shown // shorter), fewest))
        folds = self._row_folds(frame)
        nets = self._trials(trial, data, self.folds.of_all if self.is_series else folds)
        row_scores = np.zeros((len(folds), self.folds.truth.shape[1]), np.float32)
        runs = runs_in(data.recordings, folds)
        for k, net in zip(self.folds.numbers, nets, strict=True):
            if (own := folds == k).any():
                fold_runs = Coded(runs.values[own], runs.lengths[own[runs.firsts]])
                row_scores[own] = run_steps(net, fold_runs)[1].scores
        scores = at_rows(row_scores, self.recordings, frame, self.steps)
        blend = self._blended(rule, scores, self.baseline(frame))
        return blend._replace(row_scores=row_scores, slowest=options.slowest)

    def _blended(self, rule: Rule, scores: np.ndarray, baseline: Baseline) -> Candidate:
        own_gain, other_gain = map(self.folds.temperature, (scores, baseline.scores))
        is_hopeless = baseline.error > HOPELESS * self.folds.error(scores) + NO_DIFFERENCE
        blends = []
        for share in LINEAR_SHARES[:1] if is_hopeless else LINEAR_SHARES:
            gains = (1 - share) * own_gain, share * other_gain
            blend = gains[0] * scores + gains[1] * baseline.scores
            blends.append((self.folds.error(blend), self.folds.log_loss(blend), share, gains))
        # Either part alone is smaller than a blend, and is taken if it does as well.
        best, alone = min(blends), min(blends[0], blends[-1])
        error, _, share, gains = alone if alone[0] <= best[0] + NO_DIFFERENCE / 2 else best
        if not is_hopeless and error > NETS_LEAD * baseline.error:
            # A slight lead on a few people may be their luck, and the linear model is the safer.
            blend = gains[0] * scores + gains[1] * baseline.scores
            if not self.folds.holds_across_groups(blend, baseline.scores):
                error, _, share, gains = blends[-1]
        return Candidate(rule, baseline, blends[0][0], error, share, gains)

    def _trials(self, rule: Any, data: Dataset, folds: np.ndarray) -> Iterator[Net]:
        """Yield a trained net for each fold. All mask one task, and so share compiled code."""
        for k in self.folds.numbers:
            learnt = (folds >= 0) & (folds != k)
            if self.is_series:
                task = data.masked(learnt)
            else:  # with the whole task's static fields
                own = dataclasses.replace(data, scored=data.scored & learnt).whole
                task = jax.tree.unflatten(jax.tree.structure(data.whole), jax.tree.leaves(own))
            yield _trained(strong(rule), self.selector.key, task, self.selector.init)

    def best_hold(self, chosen: Candidate) -> Hold:
        if chosen.row_scores is None or self.is_series or not self.encoding.has_one_class_column:
            return Hold()
        data, (own, other) = self.selector.framed(chosen.frame), chosen.gains
        folds, baseline = self._row_folds(chosen.frame), chosen.baseline
        rows = np.flatnonzero(folds >= 0)[:MOST_HOLD_ROWS]
        x = averaged(data.recordings, baseline.model.windows)[rows]
        linear = self.folds.held_out([model.scores(x) for model in baseline.by_fold], folds[rows])
        truth = np.where(data.scored, self.encoding.targets[0].chosen(data.targets), -1)[rows]
        ages, spell = runs_in(data.recordings, folds).ages[rows], self.spell // hop_of(chosen.frame)
        return best_hold(own * chosen.row_scores[rows] + other * linear, ages, truth, spell)

    def _row_folds(self, frame: int) -> np.ndarray:
        if self.is_series:
            return np.repeat(self.folds.of_all, self.selector.framed(frame).coded.lengths)
        return self.folds.of_all[hop_ends(self.recordings.lengths, frame)[0]]


def _is_better(new: Candidate, simpler: Candidate) -> bool:
    if simpler.row_scores is None or not simpler.frame == 1 < new.frame:
        return new.error < simpler.error
    # Where averages of the samples can't tell the classes apart, only frames can be taught.
    needs_frames = simpler.baseline.error > HOPELESS * new.baseline.error + MUCH_ERROR
    is_enough = needs_frames and new.error < NEARLY_PERFECT
    return is_enough or new.error < FRAMES_LEAD * simpler.error - NO_DIFFERENCE


@jax.jit
def _trained(rule: Any, key: PRNGKeyArray, task: Examples, init: Net | None) -> Net:
    def iteration(number: Array, state: Any) -> Any:
        return rule.step(draws.subkey(key, 1 + number), state, task)[0]

    first = rule.init(draws.subkey(key, 0), task, init)
    return rule.net(lax.fori_loop(0, rule.cycle, iteration, first))
