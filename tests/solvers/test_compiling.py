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


SMALL_FITS = """
import numpy as np
from mtlsim import MultiTaskSVC
X = np.random.default_rng(0).normal(size=(60, 10))
for kernel in ("rbf", "linear"):
    model = MultiTaskSVC(kernel=kernel, gamma=0.1, tol=1e-10).fit(X, X[:, 0] > X[:, 1] ** 2, task=np.arange(60) % 2)
    print(*model.decision_function(X, task=np.arange(60) % 2))
"""


@pytest.mark.slow
def test_fits_are_the_same_with_the_compiler_turned_off():
    command = [sys.executable, "-W", "ignore", "-c", SMALL_FITS]
    printed = (subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": flag}) for flag in "01")
    compiled, interpreted = (np.array(each.split(), float) for each in printed)
    assert len(compiled) == 120
    np.testing.assert_allclose(interpreted, compiled, atol=1e-4)


def _read(array, index, offset):
    value = pointer(array, index)[offset]
    return value, reinterpret(value), reinterpret(reinterpret(value))


@pytest.mark.slow
@pytest.mark.parametrize(("real", "integer"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_pointers_and_reinterpreted_bits_agree_with_numpy(monkeypatch, tmp_path, real, integer):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    read, matrix = compiled_in_place(_read), np.random.default_rng(0).normal(size=(3, 5)).astype(real)
    expected = (matrix[2, 1], matrix[2, 1].view(integer), matrix[2, 1])
    assert read(matrix, 2, 1) == read(matrix.ravel(), 8, 3) == _read(matrix, 2, 1) == expected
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
def test_each_kind_of_processor_has_its_own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    for name in ("one", "other"):
        monkeypatch.setattr("numba.core.codegen.CPUCodegen.magic_tuple", lambda _, name=name: ("x86", name, ""))
        assert run_afresh() == 7
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("refused", ["tempfile.TemporaryFile", "os.replace"], ids=["no writable folder", "a full disk"])
def test_loops_run_without_a_cache(monkeypatch, tmp_path, refused):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(refused, refuse)
    assert run_afresh() == 7
    assert not list(tmp_path.rglob("*.nbc"))
