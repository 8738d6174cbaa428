"""Sweeps in processes of their own."""

import ipaddress
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from tramjax.cli.runtime import join_processes

GRID = """
seeds = 7
tasks = [{name = "teacher", inputs = 4, hidden = 2}]
rules = [{name = "tram", preset = "paper", rate = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]}]
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    (folder / "grid.toml").write_text(GRID)
    return folder


def launch(home, out, *flags, devices=1):
    line = [sys.executable, "-m", "tramjax", "sweep", home / "grid.toml", "--out", home / out]
    settings = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen([*line, *flags], env=os.environ | settings)


def rows(home, out, *jobs):
    try:
        assert [job.wait(200) for job in jobs] == [0] * len(jobs)
    finally:
        for job in jobs:
            job.kill()
    return pd.read_csv(home / out / "results.csv").drop(columns=["compile_seconds", "run_seconds"])


@pytest.fixture(scope="module")
def unbroken(home):
    table = rows(home, "one", launch(home, "one"))
    assert len(table) == 56 and table.learning_steps.nunique() > 20
    return table


@pytest.mark.slow
def test_two_devices(home, unbroken):
    pd.testing.assert_frame_equal(rows(home, "two", launch(home, "two", devices=2)), unbroken)


@pytest.mark.slow
def test_two_processes(home, unbroken):
    try:
        mine = [found[4][0] for found in socket.getaddrinfo(socket.gethostname(), None)]
    except OSError:
        mine = []
    if not mine or not all(ipaddress.ip_address(address).is_loopback for address in mine):
        pytest.skip("gloo would listen on this host's outward address")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        where = f"127.0.0.1:{spare.getsockname()[1]}"
    flags = ("--coordinator", where, "--processes", "2", "--process")
    jobs = [launch(home, "hosts", *flags, index) for index in "01"]
    pd.testing.assert_frame_equal(rows(home, "hosts", *jobs), unbroken)


@pytest.mark.slow
def test_a_kill_and_then_two_runs_at_once(home, unbroken):
    job = launch(home, "killed")
    while job.poll() is None and not list(home.glob("killed/cells/*.json")):
        time.sleep(0.002)
    time.sleep(np.random.default_rng(0).uniform(0, 0.05))
    job.kill()
    assert job.wait() < 0 and not (home / "killed" / "results.csv").exists()
    jobs = [launch(home, "killed") for _ in range(2)]
    pd.testing.assert_frame_equal(rows(home, "killed", *jobs), unbroken)


def test_a_cluster_keeps_jaxs_own_choices_and_heeds_sigterm(monkeypatch):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *args, **more: calls.append(more))
    monkeypatch.setattr("jax.config.update", lambda *setting: calls.append(setting))
    join_processes("first-node:1234", 2, 1)
    assert calls == [("jax_enable_preemption_service", False), {}]
