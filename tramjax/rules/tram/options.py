"""Everything that the paper offers or leaves open."""

from typing import ClassVar, Literal

from tramjax.nets.binary import HORIZON, MAX_HORIZON
from tramjax.records import Record, static
from tramjax.settings import check_settings

Energy = Literal["linear", "exact"]
FlipRank = Literal["gain", "cheapest"]
RepeatFlip = Literal["higher-gain", "lower-gain"]
Placement = Literal["random", "similar"]
Selection = Literal["gain", "least-activation"]
TrialRank = Literal["pattern", "all-patterns"]
Guards = Literal["changed", "all", "none"]


WITHOUT_EFFECT = ("flip_rank", "stable_rounds", "alternate")
"""Still accepted, but not shown: no measurement has found a use for setting them."""

_RANGES: dict[str, tuple[float, float]] = {
    "horizon": (1, MAX_HORIZON),
    "start": (-1, 1),
    "input_scale": (0, 1e6),
    "recurrent_scale": (0, 1e6),
    "emphasis": (0, 1e6),
    "stable_flips": (0, 4096),
    "stable_rounds": (0, 10**6),
    "considered": (1, 4096),
    "selected": (0, 4096),
    "rate": (2**-14, 1e6),
    "sweeps": (1, 10**6),
    "batch": (1, 10**6),
    "margin": (0, 1e6),
    "hidden_margin": (0, 1e6),
    "feedback_rate": (0, 1),
    "noise": (0, 1e6),
    "decay": (0, 1),
    "restart_after": (0, 10**9),
    "step_flips": (0, 4096),
    "walk_back": (0, 1),
    "ridge": (1e-6, 1e6),
    "half_life": (1e-3, 1e9),
}


class Options(Record):
    """The choices that TRAM's stages read. The defaults are the `paper` preset's."""

    # A new net
    horizon: int = static(default=HORIZON)
    """The most steps that a pattern may take to settle."""
    start: float = -1.0
    """Every neuron's value at step 0."""
    input_scale: float = 1.0
    """Input weights and thresholds start uniform within plus or minus this."""
    recurrent_scale: float = 1.0
    """The same for the weights between neurons."""

    # Judging flips
    emphasis: float = 3.0
    """How much more an output counts than a hidden neuron in Eq. 28."""
    energy: Energy = static(default="linear")
    """Rate a flip by Eq. 26 (linear) or by Eq. 24 (exact)."""

    # The stable state
    stable_flips: int | None = static(default=None)
    """How many hidden neurons may flip in one round; None for all."""
    flip_rank: FlipRank = static(default="gain")
    """Which those are: the best by gain, or by Eq. 28's pull over 1 + `|field|`."""
    stable_rounds: int | None = static(default=None)
    """The most rounds of flips; None to go on until nothing flips."""
    repeat_flip: RepeatFlip = static(default="higher-gain")
    """What a neuron needs, against its previous flip, to flip again."""
    placement: Placement = static(default="random")
    """Put the stable state at a random step, or where the fields are most like it."""

    # The trajectories
    considered: int | None = static(default=None)
    """Neurons that the trial pass may flip at each step; None for a third of the hidden ones."""
    selected: int = static(default=1)
    """Neurons that the second pass flips; 0 leaves the trajectories as they ran."""
    selection: Selection = static(default="gain")
    """Select by gain, or those of the considered with the least summed `|field|`."""
    select_outputs: bool = static(default=False)
    """Let output neurons be considered and selected too."""
    trial_rank: TrialRank = static(default="pattern")
    """Rank neurons in the trial pass within each pattern, or summed over all."""
    count_unwanted: bool = static(default=True)
    """Count the gains of flips that Eq. 28 doesn't ask for."""

    # The weights
    rate: float = 0.4
    """Eta of Eq. 22."""
    sweeps: int = 4
    """R: the most sweeps over the patterns in one iteration."""
    batch: int = static(default=1)
    """Patterns that share one change of weights."""
    shuffle: bool = static(default=True)
    """Take the patterns in a new random order in each sweep."""
    adopt: bool = static(default=True)
    """Make the trajectory of a pattern that is right in a sweep its new target."""
    guards: Guards = static(default="changed")
    """The neurons whose dominant self-weight or threshold is reset after a change."""
    margin: float = 0.0
    """The field by which Eq. 22 makes an output meet its target."""
    strict_margin: bool = static(default=False)
    """Count an output that lacks its margin as wrong, in Eq. 28 and for adoption too."""
    hidden_margin: float = 0.0
    """The field by which Eq. 22 makes a hidden neuron meet its target."""
    feedback_rate: float = 1.0
    """The share of eta for weights between neurons, other than from hidden to output."""
    noise: float | None = None
    """The deviation of Gaussian noise that is added to the inputs, anew in each iteration."""
    decay: float = 0.0
    """The share by which all weights shrink before each iteration's sweeps."""
    train_hidden: bool = static(default=True)
    """False leaves the hidden weights random: the control that shows what width alone gives."""
    restart_after: int = 0
    """Draw new weights after this many iterations without fewer wrong patterns; 0 for never."""
    alternate: bool = static(default=False)
    """Run the first attempt, and every other one after it, from all -1 and without decay."""

    # Sequences, and real targets
    step_flips: int = static(default=1)
    """Sequences and real targets: the most hidden neurons that flip at one step."""
    walk_back: float | None = None
    """The chance that a step is modified to help the next one: the trajectory pass."""
    first_error: bool = False
    """Train a sequence only up to its first wrong step; with `alternate`, in even attempts."""
    ridge: float = 0.01
    """Real targets: the penalty on the outputs' squared weights, for each row."""
    half_life: float = 1e9
    """Real targets: the iterations in which eta halves."""

    ranges: ClassVar[dict[str, tuple[float, float]]] = _RANGES

    def __post_init__(self) -> None:
        check_settings(self, self.ranges)
