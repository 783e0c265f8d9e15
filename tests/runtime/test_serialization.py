import json
from typing import NamedTuple

import jax
import numpy as np
import pytest

from bayestc.linalg.cell_index import DenseIndex
from bayestc.runtime.devices import BlockSize
from bayestc.runtime.serialization import (
    SerializedState,
    compute_fingerprint,
    deserialize_state,
    serialize_state,
)

EMPTY_BUFFER = np.zeros(0, np.uint8)


class CustomState(NamedTuple):
    step_count: int


def apply_round_trip(state, trusted_modules=()):
    nodes, buffer = serialize_state(state)
    return deserialize_state(SerializedState(json.loads(json.dumps(nodes)), buffer), trusted_modules)


def test_round_trip_preserves_containers_and_records():
    state = {"items": [None, True, 1.5, ("text", 2)], (0, 1): DenseIndex((2, 3)), "block": BlockSize(1, 2)}
    restored = apply_round_trip(state)
    assert restored == state
    assert isinstance(restored["block"], BlockSize)


def test_round_trip_preserves_array_type_dtype_and_memory_layout():
    fortran_array = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    with jax.enable_x64(True):
        arrays = [fortran_array, np.float32(2), jax.device_put(np.arange(3.0))]
    restored = apply_round_trip(arrays)
    for actual, expected in zip(restored, arrays, strict=True):
        assert type(actual) is type(expected)
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert restored[0].flags.f_contiguous


def test_round_trip_preserves_shared_references():
    array = np.ones(3)
    first, second, copy = apply_round_trip([array, array, array.copy()])
    assert first is second
    assert first is not copy


def test_fingerprint_depends_on_contents_and_not_on_identity():
    array = np.ones(3)
    assert compute_fingerprint([array, array]) == compute_fingerprint([array, array.copy()])
    assert compute_fingerprint([array, array]) != compute_fingerprint([array, 2 * array])


def test_custom_record_requires_trusted_module():
    assert isinstance(apply_round_trip(CustomState(3), trusted_modules=[__name__]), CustomState)
    with pytest.raises(ValueError, match="CustomState, which is not a dataclass or named tuple of bayestc"):
        apply_round_trip(CustomState(3))


@pytest.mark.parametrize(
    ("module_name", "class_name"), [("pathlib", "Path"), ("bayestc.runtime.serialization", "serialize_state")]
)
def test_deserialize_state_rejects_non_records_even_in_trusted_module(module_name, class_name):
    serialized = SerializedState([["record", module_name, class_name, {}]], EMPTY_BUFFER)
    for trusted_modules in ([], [module_name]):
        with pytest.raises(ValueError, match="not a dataclass or named tuple of bayestc"):
            deserialize_state(serialized, trusted_modules)


def test_deserialize_state_rejects_unknown_node():
    with pytest.raises(ValueError, match="unknown entry"):
        deserialize_state(SerializedState([["set", []]], EMPTY_BUFFER))
