"""Fits models with scikit-learn-intelex on a GPU, and prints for each whether it agrees with NumPy."""

import json
import sys
from collections.abc import Callable

import dpctl
import numpy
from sklearnex import config_context
from sklearnex.cluster import KMeans
from sklearnex.decomposition import PCA
from sklearnex.linear_model import LinearRegression

RANDOM = numpy.random.default_rng(1)
SAMPLES = RANDOM.random((512, 4))


def regression() -> bool:
    weights = numpy.array([1.0, -2.0, 3.0, 0.5])
    return bool(numpy.allclose(LinearRegression().fit(SAMPLES, SAMPLES @ weights).coef_, weights))


def components() -> bool:
    variances = numpy.linalg.eigvalsh(numpy.cov(SAMPLES.T))[::-1]
    return bool(numpy.allclose(PCA(svd_solver="covariance_eigh").fit(SAMPLES).explained_variance_, variances))


def clusters() -> bool:
    groups = [SAMPLES, SAMPLES + 10]
    model = KMeans(2, init=numpy.stack([group[0] for group in groups]), n_init=1).fit(
        numpy.concatenate(groups)
    )
    return bool(numpy.allclose(model.cluster_centers_, [group.mean(axis=0) for group in groups]))


CHECKS: dict[str, Callable[[], bool]] = {
    "regression": regression,
    "components": components,
    "clusters": clusters,
}

if __name__ == "__main__":
    # Shuffled on an out-of-order queue, KMeans is wrong under Intel's adapter too.
    queue = dpctl.SyclQueue("level_zero:gpu", property="in_order")
    # With no fallback, a model that cannot use the device raises an error.
    with config_context(target_offload=queue, allow_fallback_to_host=False, allow_sklearn_after_onedal=False):
        checks = {name: CHECKS[name]() for name in sys.argv[1:] or CHECKS}
    print(json.dumps({"device": queue.sycl_device.name, "checks": checks}))
