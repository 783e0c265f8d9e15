import jax
import pytest


@pytest.fixture(autouse=True, scope="session")
def full_matmul_precision():
    """Match the pipeline, so that tests of a bare algorithm share its compiled functions."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
