"""Serialize nested states to JSON-compatible nodes and a byte buffer, without pickle.

Deserialization constructs only primitives, arrays, built-in containers, and the dataclasses and named tuples
("records") of bayestc or of explicitly trusted modules. It imports nothing.
"""

import hashlib
import json
import sys
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import UInt8

type _ArrayKind = Literal["jax", "numpy", "scalar"]


class SerializedState(NamedTuple):
    """An object graph. A node refers to its children by node index, and to array data by buffer offset."""

    nodes: list[Any]  # children precede their parents, so the root is last
    buffer: UInt8[np.ndarray, " bytes"]


def serialize_state(state: Any, deduplicate: bool = True) -> SerializedState:
    """Serialize `state`. With `deduplicate`, an object that is referenced twice is restored as one."""
    serializer = _Serializer(deduplicate)
    serializer.add_value(state)
    return SerializedState(serializer.nodes, np.concatenate(serializer.chunks))


def deserialize_state(serialized: SerializedState, trusted_modules: Collection[str] = ()) -> Any:
    """Invert `serialize_state`.

    `trusted_modules` holds the full names of imported modules outside bayestc, such as that of a user's
    model, whose dataclasses and named tuples may also be constructed. Any other class raises `ValueError`.
    """
    values: list[Any] = []
    for node in serialized.nodes:
        match node:
            case ["primitive", value]:
                pass
            case ["record", module_name, class_name, field_indices]:
                record_class = _resolve_record_class(module_name, class_name, trusted_modules)
                value = record_class(**{name: values[index] for name, index in field_indices.items()})
            case ["dict", index_pairs]:
                value = {values[key_index]: values[item_index] for key_index, item_index in index_pairs}
            case ["list", item_indices]:
                value = [values[index] for index in item_indices]
            case ["tuple", item_indices]:
                value = tuple(values[index] for index in item_indices)
            case ["array", array_kind, dtype, shape, order, start, end]:
                array = serialized.buffer[start:end].copy().view(dtype).reshape(shape, order=order)
                value = _convert_array(array, array_kind)
            case _:
                raise ValueError(
                    f"The checkpoint contains the unknown entry {node!r}. Delete it to restart the fit."
                )
        values.append(value)
    return values[-1]


def compute_fingerprint(value: Any) -> str:
    """Return a SHA-256 digest of the contents of `value`, independent of object identity."""
    serialized = serialize_state(value, deduplicate=False)
    hasher = hashlib.sha256(json.dumps(serialized.nodes).encode())
    hasher.update(serialized.buffer)
    return hasher.hexdigest()


class _Serializer:
    """Accumulates the nodes and the buffer chunks of an object graph, in post-order."""

    def __init__(self, deduplicate: bool) -> None:
        self.nodes: list[Any] = []
        self.chunks = [np.zeros(0, np.uint8)]
        self._deduplicate = deduplicate
        self._byte_count = 0
        self._node_index_by_id: dict[int, int] = {}
        self._visited_values: list[Any] = []  # referenced here so that their ids are not reused

    def add_value(self, value: Any) -> int:
        """Serialize `value` and its children, and return the index of its node."""
        if self._deduplicate and id(value) in self._node_index_by_id:
            return self._node_index_by_id[id(value)]
        self.nodes.append(self._encode_value(value))
        node_index = len(self.nodes) - 1
        self._node_index_by_id[id(value)] = node_index
        self._visited_values.append(value)
        return node_index

    def _encode_value(self, value: Any) -> list[Any]:
        if value is None or type(value) in (bool, int, float, str):
            return ["primitive", value]
        if _is_record(value):
            return self._encode_record(value)
        if isinstance(value, Mapping):
            return ["dict", [(self.add_value(key), self.add_value(item)) for key, item in value.items()]]
        if isinstance(value, list | tuple):
            return [type(value).__name__, [self.add_value(item) for item in value]]
        return self._encode_array(value)

    def _encode_record(self, record: Any) -> list[Any]:
        field_names = [field.name for field in fields(record)] if is_dataclass(record) else record._fields
        field_indices = {name: self.add_value(getattr(record, name)) for name in field_names}
        return ["record", type(record).__module__, type(record).__name__, field_indices]

    def _encode_array(self, value: Any) -> list[Any]:
        array = np.asarray(value)
        if array.dtype == object:
            array = array.astype(float)
        # The memory layout determines the summation order of matrix products, and hence their rounding.
        order: Literal["C", "F"] = "F" if array.flags.fnc else "C"
        self.chunks.append(array.ravel(order).view(np.uint8))
        start = self._byte_count
        self._byte_count += array.nbytes
        return ["array", _get_array_kind(value), array.dtype.str, array.shape, order, start, self._byte_count]


def _is_record(instance_or_class: Any) -> bool:
    return is_dataclass(instance_or_class) or hasattr(instance_or_class, "_asdict")


def _get_array_kind(value: Any) -> _ArrayKind:
    if isinstance(value, jax.Array):
        return "jax"
    return "scalar" if isinstance(value, np.generic) else "numpy"


def _convert_array(array: np.ndarray, array_kind: _ArrayKind) -> Any:
    if array_kind == "jax":
        with jax.enable_x64(True):  # otherwise 64-bit dtypes are truncated to 32 bits
            return jax.device_put(array)
    return array[()] if array_kind == "scalar" else array


def _resolve_record_class(module_name: str, class_name: str, trusted_modules: Collection[str]) -> type:
    record_class = getattr(sys.modules.get(module_name), class_name, None)
    if isinstance(record_class, type) and _is_record(record_class):
        # Check the defining module, because `module_name` may have imported the class from elsewhere.
        defining_module = record_class.__module__
        if defining_module.startswith("bayestc.") or defining_module in set(trusted_modules):
            return record_class
    raise ValueError(
        f"The checkpoint refers to {module_name}.{class_name}, which is not a dataclass or named tuple of "
        "bayestc or of the model's module. Delete the checkpoint to restart the fit. A custom model must "
        "define its state classes at the top level of its own module."
    )
