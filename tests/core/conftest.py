import pytest
import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def _one_blas_thread():
    """On small matrices BLAS's threads only spin, and take the cores of the other test workers."""
    with threadpool_limits(1, "blas"):
        yield
