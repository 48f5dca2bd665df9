import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder, on one thread."""
    monkeypatch.chdir(tmp_path)
    with threadpool_limits(1):
        yield
