"""The rule `Tram`, which picks a procedure by the task and the preset."""

from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray, PyTree

from tramjax.errors import InputError, check_names, check_range, check_value, field_types, listing
from tramjax.execution import Execution
from tramjax.nets.base import Net
from tramjax.nets.weights import Mask
from tramjax.records import static, static_names
from tramjax.rules.base import Budget, Cost, Rule, Settings
from tramjax.rules.tram.leaky import TramSignals
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.procedure import Procedure
from tramjax.rules.tram.sequences import TramSymbols
from tramjax.rules.tram.series import TramSeries
from tramjax.rules.tram.settling import TramLogic, TramMemory
from tramjax.rules.tram.strings import TramStrings
from tramjax.rules.tram.tables import TramClassification, TramRegression
from tramjax.tasks.base import Examples

Preset = Literal["tuned", "paper", "recurrent"]

BY_KIND: dict[str, type[Procedure]] = {
    "patterns": TramClassification,
    "regression": TramRegression,
    "series": TramSeries,
    "sequences": TramSymbols,
    "real sequences": TramSignals,
    "strings": TramStrings,
    "memories": TramMemory,
}
PROCEDURES: tuple[type[Procedure], ...] = (TramPaper, TramLogic, *BY_KIND.values())

_STATIC = {name for kind in PROCEDURES for name in static_names(kind)}


def procedure_for(task: Examples, preset: Preset) -> type[Procedure]:
    if preset == "paper":
        if task.kind not in TramPaper.takes:
            raise InputError(f"the paper has no procedure for {task.kind}: use the tuned preset")
        return TramPaper
    if preset == "recurrent" and task.kind not in TramSignals.takes:
        raise InputError(f"the recurrent preset is for sequences and series, not {task.kind}")
    if preset == "recurrent" or (task.kind == "sequences" and task.family == "streams"):
        return TramSignals
    return TramLogic if task.family == "logic" else BY_KIND[task.kind]


class Tram(Rule[Examples]):
    """Trajectory modification (Saad 1992).

    The task and the preset choose a procedure, and keywords replace that procedure's defaults.
    `tramjax rules tram` lists each one's options, and one that it lacks is an error. `mask` (see
    `nets.connectivity`) holds the weights that it forbids at zero.

    >>> from tramjax.tasks import parity
    >>> options = Tram(hidden=3, preset="paper", decay=0.1).options(parity(6))
    >>> type(options).__name__, options.sweeps, options.decay
    ('TramPaper', 20, 0.1)
    """

    takes: ClassVar[tuple[str, ...]] = tuple(BY_KIND)
    needs: ClassVar[str | None] = "sign neurons"

    hidden: int | None = static()
    preset: Preset = static()
    switches: tuple[tuple[str, object], ...] = static()
    """The given options that set a size or a branch."""
    rates: dict[str, Any]
    """The other given options, which may be traced."""

    def __init__(
        self,
        *,
        hidden: int | None = None,
        preset: Preset = "tuned",
        mask: Mask | None = None,
        **options: Any,
    ) -> None:
        check_value("preset", preset, Preset)
        check_names("tram", options, *PROCEDURES)
        for name, value in (options if hidden is None else options | {"hidden": hidden}).items():
            _check_option(name, value)
        if mask is not None:
            options["mask"] = jnp.asarray(mask, bool)
        vars(self).update(
            hidden=hidden,
            preset=preset,
            switches=tuple(sorted(item for item in options.items() if item[0] in _STATIC)),
            rates={name: value for name, value in options.items() if name not in _STATIC},
        )

    def replace(self, **changes: Any) -> Self:
        mine: dict[str, Any] = {"hidden": self.hidden, "preset": self.preset}
        return type(self)(**mine | self._given | changes)

    def options(self, task: Examples) -> Any:
        """Return the procedure for this task: a rule whose fields are all of its choices."""
        kind = procedure_for(task, self.preset)
        own = field_types(kind).keys()
        if lacking := self._given.keys() - own:
            in_paper = task.kind in TramPaper.takes and lacking <= field_types(TramPaper).keys()
            hint = ". The paper preset takes that option" if in_paper else ""
            raise InputError(
                f"TRAM's procedure for {kind.title} has no option {listing(sorted(lacking))}; it "
                f"has {', '.join(own)}{hint}"
            )
        return kind(**self._given).sized(self.hidden).options(task)

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> PyTree:
        return self.options(task).init(key, task, net)

    def step(self, key: PRNGKeyArray, state: PyTree, task: Examples) -> tuple[PyTree, Cost]:
        return self.options(task).step(key, state, task)

    def settings(self, task: Examples) -> Settings:
        return self.options(task).settings(task)

    def budget(self, task: Examples) -> Budget:
        return self.options(task).budget(task)

    def has_schedule(self, task: Examples) -> bool:
        return bool(self.options(task).has_schedule(task))

    def execution(self, task: Examples) -> Execution:
        return self.options(task).execution(task)

    @property
    def _given(self) -> dict[str, Any]:
        return dict(self.switches) | self.rates


def _check_option(name: str, value: Any) -> None:
    """Refuse at once a value that no procedure would take."""
    refusals = []
    for kind in (kind for kind in PROCEDURES if name in field_types(kind)):
        try:
            check_value(name, value, field_types(kind)[name])
            if name in kind.ranges:
                check_range(name, value, *kind.ranges[name])
            return
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]
