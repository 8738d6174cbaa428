import os
import tempfile

import jax
import pytest
from hypothesis import settings

from tramjax.cli.runtime import quick_compiling

# The tests spend their time compiling, and hardly any running.
_LITTLE_EFFORT = "--xla_llvm_disable_expensive_passes=true --xla_backend_optimization_level=1"
os.environ.setdefault("XLA_FLAGS", f"{_LITTLE_EFFORT} {quick_compiling(1)}")
os.environ["MPLBACKEND"] = "agg"
jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS", "cpu"))
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
_cache = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _cache.name


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder: its exit status, stdout and stderr."""
    from tramjax.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split() if isinstance(line, str) else line)
        return status, *capsys.readouterr()

    return run
