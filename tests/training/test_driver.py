import functools
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import assert_same, compilations, key, keys

TASK, RULE = tj.tasks.parity(4), tj.rules.Tram(hidden=2, preset="paper")


def run(seed=0, rule=RULE, iterations=12, **more):
    return tj.train(key(seed), TASK, rule, budget=tj.Budget(iterations=iterations), **more)


class Scripted(tj.tasks.Task):
    """A task on which the net is a count of steps, with errors given in advance."""

    kind = "patterns"
    errors: jax.Array

    def error(self, net, key=None):
        return self.errors[net]


class Count(tj.rules.Rule):
    def init(self, key, task, net=None):
        return jnp.int32(0)

    def step(self, key, state, task):
        return state + 1, tj.rules.Cost(presentations=10)


def scripted(errors, validation=None, history=0, **budget):
    task, validation = (
        e and Scripted(errors=jnp.array(e, jnp.float32)) for e in (errors, validation)
    )
    return tj.train(
        key(), task, Count(), budget=tj.Budget(**budget), validation=validation, history=history
    )


@pytest.mark.parametrize("execution", ["lock-step", "per-seed", "one-kernel"])
def test_nested_vmap_over_rates_and_keys_equals_single_runs(execution):
    def one(rate, key):
        return tj.train(
            key, TASK, RULE.replace(rate=rate), budget=tj.Budget(iterations=12), execution=execution
        )

    grid = jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(jnp.array([0.1, 0.4]), keys(3))
    for i, rate in enumerate([0.1, 0.4]):
        for seed in range(3):
            assert_same(tj.take(grid, (i, seed)), run(seed, RULE.replace(rate=rate)))


def test_xla_still_compiles_a_run_as_one_kernel(tmp_path):
    """If this fails on a new JAX, training is still right, but several times slower."""
    task, rule = tj.tasks.parity(4), tj.rules.Tram(hidden=3, preset="paper")

    def native_objects(execution):
        batch = jax.vmap(lambda key: tj.train(key, task, rule, execution=execution).error)
        jax.jit(batch).lower(keys(2)).compile({"xla_dump_to": str(tmp_path / execution)})
        return len(list((tmp_path / execution).glob("*.o")))

    if jax.default_backend() != "cpu":
        pytest.skip("one-kernel is a form for CPUs")
    assert 0 < 4 * native_objects("one-kernel") < native_objects("per-seed")


def test_training_is_right_if_xla_ignores_the_request_for_one_kernel(monkeypatch):
    tagged = []
    monkeypatch.setattr("tramjax.execution.set_xla_metadata", lambda x, **_: tagged.append(x) or x)
    rule = RULE.replace(selected=2)  # which no other test has compiled
    budget = tj.Budget(iterations=12)
    ignored, plain = (
        jax.vmap(lambda key, e=e: tj.train(key, TASK, rule, budget=budget, execution=e))(keys(3))
        for e in ("one-kernel", "lock-step")
    )
    assert tagged
    assert_same(ignored, plain)


def test_only_the_cpu_form_is_tagged():
    traced = jax.jit(jax.vmap(lambda k: tj.train(k, TASK, RULE))).trace(keys(2))
    for platform in ("cpu", "cuda", "tpu"):
        assert ("xla_cpu_small_call" in traced.lower(lowering_platforms=(platform,)).as_text()) == (
            platform == "cpu"
        )


def test_a_split_run_equals_the_unbroken_one():
    rule = RULE.replace(hidden=1)  # too few to end early
    whole = run(1, rule, history=6)
    assert whole.iterations == 12
    assert_same(run(1, rule, resume=run(1, rule, iterations=5, history=6)), whole)


def test_x64_changes_nothing():
    with jax.enable_x64():
        wide = run()
    assert_same(wide, run())


def test_rates_of_any_type_share_one_compilation():
    rates = [0.2, jnp.array(0.3), np.float32(0.5), jnp.float32(1)]
    run(rule=RULE.replace(rate=0.3))
    with compilations() as compiled:
        for seed in range(100):
            run(seed, RULE.replace(rate=rates[seed % 4]), 1 + seed % 3)
    assert "jit(_train)" not in compiled
    with compilations() as compiled:
        tj.train(key(), Scripted(errors=jnp.ones(17)), Count(), budget=tj.Budget(iterations=1))
    assert "jit(_train)" in compiled


def test_a_start_that_solves_needs_no_iteration_and_a_nan_is_a_status():
    solved = next(found for seed in range(10) if (found := run(seed, iterations=500)).solved)
    again = run(5, init=solved.net)
    assert again.solved and again.iterations == 0
    broken = run(init=solved.net.replace(bias=solved.net.bias * jnp.nan))
    assert broken.status == tj.Status.NOT_FINITE and not broken.solved
    with pytest.raises(tj.InputError, match="starting net is 4:2:1"):
        run(rule=RULE.replace(hidden=3), init=solved.net)


@pytest.mark.parametrize(
    ("budget", "status", "iterations", "best"),
    [
        ({}, tj.Status.SOLVED, 5, 5),
        ({"iterations": 0}, tj.Status.OUT_OF_BUDGET, 0, 0),
        ({"iterations": 1}, tj.Status.OUT_OF_BUDGET, 1, 1),
        ({"presentations": 25}, tj.Status.OUT_OF_BUDGET, 3, 1),
        ({"patience": 3}, tj.Status.STALLED, 4, 1),
        ({"check_every": 2}, tj.Status.SOLVED, 6, 6),
    ],
)
def test_how_runs_end(budget, status, iterations, best):
    result = scripted([0.5, 0.2, 0.3, 0.3, 0.2, 0, 0], **budget)
    assert (result.status, result.iterations, result.net) == (status, iterations, best)
    assert result.cost.presentations == 10 * iterations


def test_validation_chooses_the_net():
    result = scripted([0.5, 0.4, 0.1, 0], [0.5, 0.25, 0.3, 0.4], iterations=3)
    assert (result.net, result.validation_error) == (1, 0.25)


@pytest.mark.parametrize("rows", [5, 6])
def test_history_is_thinned_to_fit(rows):
    history = scripted(list(range(1, 40)), history=rows, iterations=17).history
    assert history.iteration.tolist() == [0, 4, 8, 12, 16, -1]
    assert history.error[:5].tolist() == [1, 5, 9, 13, 17]


def test_many_seeds_in_chunks_on_two_devices_equal_single_runs():
    shares = []
    runs = tj.train_seeds(
        TASK,
        RULE,
        seeds=71,
        seed=3,
        budget=tj.Budget(iterations=12),
        progress=lambda _, share: shares.append(share),
    )
    for index in range(0, 71, 7):
        assert_same(tj.take(runs.results, index), run(3 + index))
    assert len(shares) > 2 and shares == sorted(shares) and shares[-1] == 1


def test_seeds_that_do_not_divide_over_the_devices():
    task = Scripted(errors=jnp.array([1.0, 0.0]))
    assert tj.train_seeds(task, Count(), seeds=3).results.iterations.tolist() == [1, 1, 1]


def test_the_last_net_is_judged_but_leaves_no_mark_on_a_resumed_run():
    task = Scripted(errors=jnp.array([0.5, 0.4, 0, 0.3, 0.2, 0.1, 0.1]))

    def until(iterations, **more):
        budget = tj.Budget(iterations=iterations, check_every=4)
        return tj.train(key(), task, Count(), budget=budget, **more)

    assert (until(2).net, until(2).status, until(5).net) == (2, tj.Status.SOLVED, 5)
    assert_same(until(6, resume=until(2)), until(6))
    runs = tj.train_seeds(task, Count(), seeds=1, budget=tj.Budget(iterations=6, check_every=4))
    assert_same(runs.best, until(6))


def test_giving_one_limit_lifts_the_rules_other():
    class Brief(Count):
        def budget(self, task):
            return tj.Budget(iterations=3, presentations=20)

    task = Scripted(errors=jnp.ones(1))
    budgets = tj.Budget(), tj.Budget(iterations=9), tj.Budget(presentations=70)
    assert [tj.train(key(), task, Brief(), budget=b).iterations for b in budgets] == [2, 9, 7]


def test_a_job_goes_on_from_its_checkpoint_as_if_unbroken(tmp_path):
    job = functools.partial(tj.train_seeds, TASK, seeds=71, seed=3, budget=tj.Budget(iterations=12))
    path = tmp_path / "runs.npz"
    cut = job(RULE, checkpoint=path, progress=lambda *_: signal.raise_signal(signal.SIGINT))
    assert cut.interrupted and cut.results.iterations.max() == 1
    seen = []
    rest = job(RULE, checkpoint=path, progress=lambda r, _: seen.append(r.results.iterations.max()))
    assert seen[0] == 2
    assert_same(rest.results, job(RULE).results)
    with pytest.raises(tj.InputError, match="checkpoint of other data, settings"):
        job(RULE.replace(decay=0.0), checkpoint=path)


def test_a_table_keeps_the_labels_of_a_nested_vmap():
    def one(error, seed):
        return tj.train(key(seed), Scripted(errors=error[None]), Count())

    grid = jax.vmap(jax.vmap(one, (None, 0)), (0, None))(jnp.array([0.5, 0.25]), jnp.arange(3))
    table = tj.analysis.tabulate(grid, level=[0.5, 0.25], seed=range(3))
    assert table.level.equals(table.error) and table.seed.tolist() == [0, 1, 2] * 2
    assert tj.analysis.tabulate(grid).axis_0.tolist() == [0, 0, 0, 1, 1, 1]


def test_lanes_are_as_many_as_the_memory_allows(monkeypatch):
    def finished_first(room):
        monkeypatch.setattr("tramjax.training.seeds._bytes_to_use", lambda device: room)
        counts = []
        task = Scripted(errors=jnp.zeros(1))
        tj.train_seeds(
            task, Count(), seeds=8, progress=lambda r, _: counts.append(r.finished.sum())
        )
        return counts[0]

    assert (finished_first(10**9), finished_first(1)) == (8, 2)


def test_only_logic_or_a_given_start_keeps_the_net_of_iteration_0():
    errors = [0.1, 0.5, 0.3, 0.4]
    lucky, held_out = scripted(errors, iterations=3), scripted(errors, errors, 4, iterations=3)
    assert (lucky.net, lucky.untrained, held_out.net, held_out.untrained) == (0, True, 2, False)
    assert held_out.history.cost.presentations.tolist() == [0, 10, 20, 30]
    task = Scripted(errors=jnp.array(errors))
    given = tj.train(
        key(), task, Count(), budget=tj.Budget(iterations=3), validation=task, init=jnp.int32(0)
    )
    assert (given.net, given.untrained) == (0, False)
