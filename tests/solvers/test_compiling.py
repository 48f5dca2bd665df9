import os
import subprocess
import sys

FIT = """
import numpy as np
from mtlsim import PooledSVC

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (200, 3))
print(PooledSVC(solver="dual").fit(X, X[:, 0] + rng.normal(size=200) > 0).alpha_.tolist())
"""


def test_loops_that_were_just_compiled_give_the_same_digits_as_cached_ones(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", FIT], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*.nbc"))
    assert fresh == cached
