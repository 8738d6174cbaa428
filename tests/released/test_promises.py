"""What is released keeps working. The JSON files were made at the release, and are never remade."""

import json
from pathlib import Path

import numpy as np
import pytest

import tramjax as tj
from tests.released import runs, surface

SURFACE, RESULTS = (
    json.loads(Path(__file__).with_name(f"{name}.json").read_text())
    for name in ("surface", "results")
)


def test_every_released_name_takes_its_released_arguments():
    now = surface.names()
    assert not SURFACE["names"].keys() - now.keys()
    for name, released in SURFACE["names"].items():
        positional = [p.strip("=") for p in released if not p.startswith("*")]
        assert [p.strip("=") for p in now[name][: len(positional)]] == positional, name
        assert {p.strip("*=") for p in released} <= {p.strip("*=") for p in now[name]}, name
        required = [{p.strip("*") for p in ps if "=" not in p} for ps in (now[name], released)]
        assert required[0] <= required[1], name


def test_every_released_flag_and_choice_is_there():
    now = surface.flags()
    for command, flags in SURFACE["flags"].items():
        assert set(flags) <= set(now[command]), command


def test_tram_takes_every_released_option():
    for name in SURFACE["names"]["tramjax.rules.tram.Options"]:
        name = name.strip("*=")
        value = getattr(tj.rules.tram.Options(), name)
        rule = tj.rules.Tram(**{name: value})
        task = runs.CASES["tram on a language"][0]
        if name in ("ridge", "half_life"):
            task = task.replace(real=True)
        elif name not in ("step_flips", "walk_back", "first_error"):
            task = runs.PARITY
        assert getattr(rule.options(task), name) == value


@pytest.mark.parametrize("name", runs.CASES)
def test_a_rule_takes_the_steps_that_it_was_released_with(name):
    _, rule, settings = runs.CASES[name]
    # Noise takes TRAM's weights off their grid, and the last bit then depends on JAX's version.
    slack = 2e-3 if rule not in ("tram", "chir") else 1e-6 * ("noise" in settings)
    np.testing.assert_allclose(runs.weights_after(name), RESULTS[name], rtol=0, atol=slack)


def test_the_paper_preset_is_unchanged():
    assert runs.paper_costs() == RESULTS["paper costs"]
