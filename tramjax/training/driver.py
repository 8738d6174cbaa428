"""The one pure driver, which runs a rule on a task. It checks its arguments while tracing."""

import enum
import functools
from collections.abc import Callable
from typing import NoReturn, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, DTypeLike, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import repeat, row, when
from tramjax.errors import InputError, check_choice
from tramjax.execution import Execution, execute
from tramjax.nets.base import Net
from tramjax.records import Record, Tree, select
from tramjax.rules.base import MAX_ITERATIONS, Budget, Cost, Rule
from tramjax.rules.registry import RULES
from tramjax.tasks.base import Examples, Task
from tramjax.training.history import History, Plan, Probe

FEWEST_MEASURED = 1000
"""Inside a stream, a net is measured on its latest window, or on at least this many steps."""
EXAMPLES_STREAM = 99

TaskSource = Task | Callable[[PRNGKeyArray], Task]

DEFAULT_BUDGET = Budget(
    iterations=500, presentations=1e30, patience=MAX_ITERATIONS, check_every=1, warm_up=0
)
_CHECK_FIELDS = ("net", "status", "error", "validation_error", "best_iteration", "untrained")


class Status(enum.IntEnum):
    """How a run ended."""

    SOLVED = 0
    """Every pattern is right, of the validation task too."""
    OUT_OF_BUDGET = 1
    STALLED = 2
    """No better net was found for `Budget.patience` iterations."""
    NOT_FINITE = 3
    """A weight became NaN or infinite."""


class Result(Record):
    """A finished run. Under `vmap`, every field gains the batch axes."""

    net: Net
    """The best net seen: by validation error if there is one, then by training error."""
    last: Net
    """The net with which the run ended. It shows a rule that loses what it has learnt."""
    status: Int[Array, ""]
    """A `Status` code."""
    iterations: Int[Array, ""]
    cost: Cost
    error: Float[Array, ""]
    """`net`'s error on the task."""
    validation_error: Float[Array, ""]
    """`net`'s error on the validation task, which chose it; with none, on the task itself."""
    last_error: Float[Array, ""]
    last_validation_error: Float[Array, ""]
    """The validation error of `last`, as `last_error` is its training error."""
    goal: Float[Array, ""]
    """The task's error at or under which it counts as solved."""
    best_iteration: Int[Array, ""]
    """The iteration at which `net` was found."""
    untrained: Bool[Array, ""]
    """Whether `net` still has the random weights that the run began with."""
    state: PyTree
    """The rule's last state, from which `resume` goes on."""
    history: History | None
    last_check: dict[str, PyTree] | None = None
    """The last check that an unbroken run would go on from, if checks are spaced out."""

    @property
    def solved(self) -> Array:
        """Whether `net` solves the training task."""
        return (self.error <= self.goal) & (self.status != Status.NOT_FINITE)

    def _check_fields(self) -> dict[str, PyTree]:
        return {name: vars(self)[name] for name in _CHECK_FIELDS}

    def _checked_every(self, iterations: int) -> Self:
        return self.replace(last_check=self._check_fields() if iterations > 1 else None)


def train(
    key: PRNGKeyArray,
    task: TaskSource,
    rule: Rule,
    *,
    budget: Budget | None = None,
    validation: Task | None = None,
    init: Net | None = None,
    resume: Result | None = None,
    history: int = 0,
    record: Probe | None = None,
    execution: Execution | None = None,
) -> Result:
    """Train one net. Pure: batch it with `jax.vmap` over keys, rates or tasks.

    Args:
        key: the run's only source of randomness.
        task: a task, or a function from a key to one.
        rule: the learning rule.
        budget: when to give up; it counts from the start of the run, resumed or not.
        validation: a task that is never trained on, and by which the best net is chosen.
        init: a net to start from. It keeps its horizon and its other settings, but for those that
            the rule was given.
        resume: an earlier result, to go on from with the same key and a larger budget.
        history: how many rows of the learning curve to keep, rounded up to an even number.
            If the run has fewer iterations, an online rule's are spread along its streams.
        record: a function from a net to a dict of arrays, which each row of the history keeps.
        execution: overrides the rule's choice of how `vmap` runs on a CPU.

    >>> import tramjax as tj
    >>> bool(tj.train(jax.random.key(0), tj.tasks.parity(3), tj.rules.Tram(hidden=2)).solved)
    True
    """
    check_choice("execution", execution, get_args(Execution))
    if init is not None and resume is not None:
        raise InputError("pass init to start a run or resume to go on with one, not both")
    if jax.random.key_data(key).ndim > 1:
        raise InputError("train takes one key: for several, use jax.vmap or train_seeds")
    task = task_of(key, task)
    check_alike(task, validation, "validation")
    rule = checked_rule(rule, task, init if resume is None else resume.net)
    hidden = vars(rule).get("hidden")
    if resume is not None and hidden is not None and hidden != (has := resume.net.sizes.hidden):
        raise InputError(f"the run has {has} hidden neurons, and can't be resumed with {hidden}")
    budget = full_budget(budget, rule, task)
    execution = execution or rule.execution(task)
    plan = Plan.of(history, record, rule, task, budget)
    return _train(key, task, strong(rule), budget, validation, init, resume, plan, execution)


def task_of(key: PRNGKeyArray, task: TaskSource) -> Task:
    """Return the task that `train` uses with this key."""
    return task(stream_of(key, "task")) if callable(task) else task


def full_budget(budget: Budget | None, rule: Rule, task: Task) -> Budget:
    """Return the caller's budget, with its gaps filled by the rule's and then the driver's."""
    if not isinstance(budget, Budget | None):
        raise InputError(f"the budget must be such as Budget(iterations=300), not {budget!r}")
    given, fallback = budget or Budget(), rule.budget(task).over(DEFAULT_BUDGET)
    if given.iterations is not None:
        fallback = fallback.replace(presentations=DEFAULT_BUDGET.presentations)
    elif given.presentations is not None:
        # As many iterations as presentations, which ends a rule that reports none.
        most = jnp.ceil(jnp.float32(given.presentations))
        fallback = fallback.replace(iterations=most.clip(fallback.iterations, MAX_ITERATIONS))
    full = given.over(fallback)
    return full.replace(
        iterations=_array(full.iterations, np.int32),
        presentations=_array(full.presentations, np.float32),
        patience=_array(full.patience, np.int32),
    )


def strong(tree: Tree) -> Tree:
    """Convert numbers to arrays, so that a Python float and an array share one compilation."""

    def as_array(leaf: PyTree) -> PyTree:
        if isinstance(leaf, bool | int | float | np.generic) or getattr(leaf, "weak_type", False):
            return _array(leaf, jnp.result_type(leaf))
        return leaf

    return jax.tree.map(as_array, tree)


def _array(value: PyTree, dtype: DTypeLike) -> PyTree:
    """Convert to an array. A number stays on the host, since JAX would compile its conversion."""
    return jnp.asarray(value, dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)


def begin(
    key: PRNGKeyArray, task: Task, rule: Rule, budget: PyTree, init: Net | None, plan: Plan
) -> Result:
    """Return a run at iteration -1, whose first turn will only evaluate the starting net."""
    if plan.points > 1:  # the rule then keeps its place in the stream
        task = task.replace(window_bounds=(jnp.int32(0), jnp.int32(0)))
    try:
        state = strong(rule.init(stream_of(key, "init"), task, init))
    except jax.errors.ConcretizationTypeError as error:
        error.add_note("A rule's setting that gives a size must be declared with tramjax.static().")
        raise
    if isinstance(task, Examples) and not isinstance(rule.net(state), Net):
        raise InputError(f"the state of {type(rule).__name__} is not a net: define net(state)")
    net = _with_task_head(task, rule.net(state))
    errors = ("error", "validation_error", "last_error", "last_validation_error")
    return Result(
        net=net,
        last=net,
        status=jnp.int32(Status.OUT_OF_BUDGET),
        iterations=jnp.int32(-1),
        cost=Cost() + Cost(),
        **dict.fromkeys(errors, jnp.float32(np.inf)),
        goal=jnp.float32(task.goal),
        best_iteration=jnp.int32(0),
        untrained=jnp.bool_(init is None),
        state=state,
        history=History.empty(plan, plan.recorded(rule, state, net)) if plan.rows else None,
    )._checked_every(budget.check_every)


def _with_task_head(task: Task, net: Net) -> Net:
    """Return the net with the task's head, whichever rule made it."""
    if not isinstance(task, Examples) or net.head == task.head:
        return net
    task.check_net(net)
    return net.replace(head=task.head)


def reopened(run: Result, budget: PyTree) -> Result:
    """Prepare a run to resume. If it does go on, it drops a check made only because it ended."""
    if run.last_check is not None:
        run = select(within(budget, run), run.replace(**run.last_check), run)
    if (run.last_check is None) != (budget.check_every == 1):
        return run._checked_every(budget.check_every)
    return run


def within(budget: PyTree, run: Result) -> Array:
    return (run.iterations < budget.iterations) & (run.cost.presentations < budget.presentations)


def stream_of(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    return draws.subkey(key, ("task", "init", "steps", "checks", "test").index(name))


@jax.custom_jvp
def _not_differentiable(arguments: Tree) -> Tree:
    return arguments


@_not_differentiable.defjvp
def _refuse_derivative(*_: object) -> NoReturn:
    raise InputError(
        "train has no derivative, since its loop ends when the data say so: to differentiate "
        "through learning, put rule.gradient and your own update in a lax.scan"
    )


@jax.jit(static_argnames="execution")
def _train(
    key: PRNGKeyArray,
    task: Task,
    rule: Rule,
    budget: Budget,
    validation: Task | None,
    init: Net | None,
    run: Result | None,
    plan: Plan,
    execution: Execution,
) -> Result:
    task, rule, init, run = _not_differentiable((task, rule, init, run))
    run = begin(key, task, rule, budget, init, plan) if run is None else reopened(run, budget)
    return execute(go_on, execution, key, task, rule, budget, validation, run, budget.iterations)


def go_on(
    key: PRNGKeyArray,
    task: Task,
    rule: Rule,
    budget: PyTree,
    validation: Task | None,
    run: Result,
    pause: Array,
) -> Result:
    """Run until the end, or until iteration `pause`, which doesn't change the result."""
    # Where a net is to generalise, random weights that score well have only been lucky.
    must_train = validation is not None or task.family != "logic"
    points = 1 if run.history is None else run.history.plan.points

    def stalled(run: Result) -> Array:
        return run.iterations - run.best_iteration >= budget.patience

    def is_open(run: Result) -> Array:
        return (run.status == Status.OUT_OF_BUDGET) | (run.status == Status.STALLED)

    def goes_on(run: Result) -> Array:
        has_time = within(budget, run) & ~stalled(run) & (run.iterations < pause)
        return is_open(run) & ((run.iterations < 0) | has_time)

    def learn(run: Result) -> Result:
        step_key = jax.random.fold_in(stream_of(key, "steps"), run.iterations)
        examples = task.training_set(draws.subkey(step_key, EXAMPLES_STREAM), rule.net(run.state))
        if points > 1:
            return _in_windows(step_key, examples, rule, validation, run)
        state, cost = checked_step(rule, step_key, run.state, examples)
        return run.replace(state=state, cost=run.cost + cost)

    def check(run: Result) -> Result:
        check_key = jax.random.fold_in(stream_of(key, "checks"), run.iterations)
        is_due = run.iterations % budget.check_every == 0
        net, error, valid_error = _measured(check_key, task, rule, validation, run)
        run = _keep_best(run, net, error, valid_error, must_train, budget.warm_up)
        if run.history is not None:
            found = functools.partial(
                _history_row, check_key, task, rule, run, (net, error, valid_error)
            )
            number = run.iterations // budget.check_every * points
            run = run.replace(
                history=when(is_due, lambda old: old.added(number, found), run.history)
            )
        if run.last_check is None:
            return run
        kept = is_due | within(budget, run)
        return run.replace(last_check=select(kept, run._check_fields(), run.last_check))

    def turn(run: Result) -> Result:
        run = when(run.iterations >= 0, learn, run)
        run = run.replace(iterations=run.iterations + 1)
        if budget.check_every == 1:
            return check(run)
        is_last = ~within(budget, run) | stalled(run)
        return when((run.iterations % budget.check_every == 0) | is_last, check, run)

    run = lax.while_loop(goes_on, turn, run.replace(last=None))
    run = run.replace(last=_with_task_head(task, rule.net(run.state)))
    unsolved = jnp.where(stalled(run), jnp.int32(Status.STALLED), jnp.int32(Status.OUT_OF_BUDGET))
    return run.replace(status=jnp.where(is_open(run), unsolved, run.status))


def _history_row(
    key: PRNGKeyArray, task: Task, rule: Rule, run: PyTree, measured: tuple[Net, Array, Array]
) -> dict[str, PyTree]:
    net, error, valid_error = measured
    found = {"iteration": run.iterations, "error": error, "validation_error": valid_error}
    found |= {"loss": rule.loss_at(net, task, key), "cost": run.cost}
    return found | {"recorded": run.history.plan.recorded(rule, run.state, net)}


def _in_windows(
    key: PRNGKeyArray, task: PyTree, rule: Rule, validation: Task | None, run: PyTree
) -> Result:
    """Run one iteration in windows, between which the history gets a row. No weight differs."""
    points, steps = run.history.plan.points, task.inputs.shape[1]
    edges = jnp.asarray(np.arange(points + 1) * steps // points, jnp.int32)
    length = min(max(steps // points, FEWEST_MEASURED), steps)

    def window(index: Array, now: PyTree) -> PyTree:
        bounds, share = (row(edges, index), row(edges, index + 1)), jnp.float32(index + 1) / points
        state, work = checked_step(rule, key, now.state, task.replace(window_bounds=bounds))
        # The rule counts the work of the whole pass, but only this window's updates and restarts.
        done, cost = now.cost + work, run.cost + jax.tree.map(lambda a: share * a, work)
        cost = cost.replace(updates=done.updates, restarts=done.restarts)
        now = now.replace(state=state, cost=cost)

        def measure() -> dict[str, PyTree]:
            latest = task.cut(jnp.maximum(bounds[1] - length, 0), length)
            found = _history_row(
                key, latest, rule, now, _measured(key, latest, rule, validation, now)
            )
            return found | {"iteration": run.iterations + share}

        number = run.iterations * points + index + 1
        history = when(index < points - 1, lambda old: old.added(number, measure), now.history)
        return now.replace(history=history)

    return repeat(points, window, run)


@jax.jit
def evaluate_last(
    key: PRNGKeyArray, task: Task, rule: Rule, validation: Task | None, run: Result
) -> Result:
    """Evaluate the last net of a run that was cut short between two checks, and return the run."""
    measured = _measured(stream_of(key, "checks"), task, rule, validation, run)
    return _keep_best(run, *measured, must_train=True, warm_up=rule.budget(task).warm_up or 0)


def _measured(
    key: PRNGKeyArray, task: Task, rule: Rule, validation: Task | None, run: Result
) -> tuple[Net, Array, Array]:
    """Return the run's last net, its error, and its validation error (or else its error again)."""
    net = _with_task_head(task, rule.net(run.state))
    error = jnp.float32(task.error(net, key))
    return net, error, error if validation is None else jnp.float32(validation.error(net, key))


def _keep_best(
    run: Result, net: Net, error: Array, valid_error: Array, must_train: bool, warm_up: int
) -> Result:
    finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(net)]).all()
    is_tied = valid_error == run.validation_error
    better = (valid_error < run.validation_error) | (is_tied & (error < run.error))
    found = {"net": net, "error": error, "validation_error": valid_error}
    better |= run.untrained & must_train
    better |= (run.best_iteration > 0) & (run.best_iteration < warm_up)
    found["best_iteration"] = run.iterations
    found["untrained"] = run.untrained & (run.iterations == 0)
    kept = {name: vars(run)[name] for name in found}
    is_solved = (error == 0) & (valid_error == 0) & (run.iterations >= warm_up)
    status = jnp.where(is_solved, jnp.int32(Status.SOLVED), run.status)
    return run.replace(
        status=jnp.where(finite, status, jnp.int32(Status.NOT_FINITE)),
        last_error=jnp.where(finite, error, jnp.nan),
        last_validation_error=jnp.where(finite, valid_error, jnp.nan),
        **select((better & finite) | (run.iterations == 0), found, kept),
    )


def check_alike(task: Task, other: Task | None, name: str) -> None:
    """Refuse a validation set or a test set that the task's nets can't answer."""
    if not isinstance(other, Task | None):
        raise InputError(f"{name} must be a task, not a {type(other).__name__}")
    if isinstance(task, Examples) and isinstance(other, Examples):
        forms = [(*t.widths, "real" if t.head.real else "bits or classes") for t in (other, task)]
        if forms[0] != forms[1]:
            theirs, own = ("inputs={}, outputs={} ({})".format(*form) for form in forms)
            raise InputError(f"the {name} set has {theirs}, but the task has {own}")


def checked_rule(rule: Rule, task: Task, net: Net | None) -> Rule:
    """Return the rule, sized like the starting net if it has no size. Raise if it can't be used."""
    if not isinstance(rule, Rule):
        raise InputError(
            f"the rule must be an instance of tramjax.rules.Rule, such as Tram(), not {rule!r}"
        )
    if not isinstance(task, Task):
        fix = ": pass its `.task`" if hasattr(task, "task") else ""
        raise InputError(
            "the task must come from tramjax.tasks or traces.prepare, "
            f"not be a {type(task).__name__}{fix}"
        )
    rule = task.adapted(rule)
    if (reason := rule.refusal(task)) is not None:
        able = [name for name, other in RULES.items() if not task.adapted(other()).refusal(task)]
        raise InputError(
            f"{type(rule).__name__} can't learn {task.kind}, as {reason}; "
            f"these can: {', '.join(able) or 'only rules of your own'}"
        )
    for path, leaf in jax.tree.leaves_with_path(rule):
        if isinstance(leaf, str) or callable(leaf):
            raise InputError(
                f"{type(rule).__name__}{path[0]} is not a number: declare it with tramjax.static()"
            )
    if hasattr(net, "net") or (isinstance(task, Examples) and not isinstance(net, Net | None)):
        fix = ": pass its `.net`" if hasattr(net, "net") else ""
        raise InputError(f"a run starts from a net, not a {type(net).__name__}{fix}")
    return rule.suited_to(net) if isinstance(net, Net) else rule


def checked_step(rule: Rule, key: jax.Array, state: PyTree, task: Task) -> tuple[PyTree, Cost]:
    """Call `rule.step`, and check that it returns a `Cost` and keeps its state's form."""
    result, name = rule.step(key, state, task), type(rule).__name__
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Cost)):
        raise InputError(f"{name}.step must return (state, rules.Cost(...))")
    before, after = _forms(state), _forms(result[0])
    for place in before | after:
        if before.get(place) != after.get(place):
            raise InputError(
                f"{name}.step must keep the form that init gave its state, but state{place} "
                f"went from {before.get(place)} to {after.get(place)}"
            )
    return result


def _forms(tree: PyTree) -> dict[str, str]:
    return {
        jax.tree_util.keystr(path): f"{jax.typeof(leaf).dtype}{list(jnp.shape(leaf))}"
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
