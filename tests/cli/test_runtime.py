import os
import subprocess
import sys

import pytest

COMPILE = """
import resource, sys, jax
from tramjax.cli.runtime import configure
configure(1)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for most_bytes in map(int, sys.argv[1:]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, -1))
    jax.clear_caches()
    assert jax.jit(lambda x: 2 * x)(1.5) == 3
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
@pytest.mark.slow
def test_the_compile_cache_mends_itself(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION")}

    def entries_after(*limits):
        run = subprocess.run(
            [sys.executable, "-c", COMPILE, *map(str, limits)],
            env=environment | {"XDG_CACHE_HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0 and "cache" not in run.stderr, run.stderr
        return list(tmp_path.rglob("*-cache"))

    entries = entries_after(100, -1)  # a full disk, and then room again
    assert min(entry.stat().st_size for entry in entries) > 100
    for entry in entries:  # as a process that was killed leaves them
        entry.write_bytes(entry.read_bytes()[:100])
    assert min(entry.stat().st_size for entry in entries_after(-1, -1)) > 100
