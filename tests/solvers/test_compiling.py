import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from mtlsim.compiling import compiled_in_place
from mtlsim.intrinsics import pointer, reinterpret

FIT = """
import numpy as np
from mtlsim import PooledSVC

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (200, 3))
print(PooledSVC(solver="dual").fit(X, X[:, 0] + rng.normal(size=200) > 0).alpha_.tolist())
"""


@pytest.mark.slow
def test_loops_that_were_just_compiled_give_the_same_digits_as_cached_ones(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", FIT], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*.nbc"))
    assert fresh == cached


def _read(array, index, offset):
    value = pointer(array, index)[offset]
    return value, reinterpret(value), reinterpret(reinterpret(value))


@pytest.mark.slow
@pytest.mark.parametrize(("real", "integer"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_pointers_and_reinterpreted_bits_agree_with_numpy(monkeypatch, tmp_path, real, integer):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    read, matrix = compiled_in_place(_read), np.random.default_rng(0).normal(size=(3, 5)).astype(real)
    expected = (matrix[2, 1], matrix[2, 1].view(integer), matrix[2, 1])
    assert read(matrix, 2, 1) == read(matrix.ravel(), 8, 3) == expected
    for scattered in (matrix.T, matrix[:, 0]):
        with pytest.raises(TypeError, match="C-contiguous"):
            read(scattered, 0, 0)


def _fill(out):
    out[0] = 7


def run_afresh():
    out = np.zeros(1)
    compiled_in_place(_fill)(out)
    return out[0]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("content", [b"", b"not a pickle"])
def test_a_damaged_cache_file_is_replaced(monkeypatch, tmp_path, suffix, content):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    run_afresh()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(content)
    assert run_afresh() == 7
    assert file.read_bytes() != content


@pytest.mark.slow
@pytest.mark.parametrize("refused", ["tempfile.TemporaryFile", "os.replace"], ids=["no writable folder", "a full disk"])
def test_loops_run_without_a_cache(monkeypatch, tmp_path, refused):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(refused, refuse)
    assert run_afresh() == 7
    assert not list(tmp_path.rglob("*.nbc"))
