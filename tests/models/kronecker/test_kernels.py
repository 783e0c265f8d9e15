import numpy as np

from bayestc.models.kronecker.kernels import KernelDictionary


def test_unordered_mode_has_only_identity_and_constant_kernels():
    assert KernelDictionary().kernel_names == ["identity", "constant"]


def test_kernel_names_follow_stored_weight_order():
    dictionary = KernelDictionary(np.arange(4.0), spacing=1.0, span=3.0, periods=(2.0,), features=np.eye(4))
    assert dictionary.kernel_names == [
        "identity",
        "constant",
        "exponential_0",
        "squared_exponential_0",
        "exponential_1",
        "squared_exponential_1",
        "periodic_0_smooth_local",
        "periodic_0_smooth_global",
        "periodic_0_sharp_local",
        "periodic_0_sharp_global",
        "feature_linear",
        "feature_exponential",
        *(f"feature_squared_exponential_{index}" for index in range(5)),
    ]
