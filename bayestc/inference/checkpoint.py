"""Saves the stages of a fit as they finish, so that a killed process can resume from the last one."""

import json
import logging
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from bayestc.data.observations import Observations
from bayestc.inference.settings import Settings
from bayestc.likelihoods.registry import LIKELIHOODS
from bayestc.models.base import Term
from bayestc.runtime.files import write_atomically
from bayestc.runtime.serialization import (
    SerializedState,
    compute_fingerprint,
    deserialize_state,
    serialize_state,
)

logger = logging.getLogger(__name__)

_INDEX_KEY = "bayestc_checkpoint"
_MIN_SAVE_INTERVAL_SECONDS = 1.0
_MAX_SAVE_TIME_FRACTION = 0.05  # of the run time, for saves of an unfinished stage


class Checkpoint:
    """A file of serialized stages, valid for one version of bayestc and JAX. Without a path it is a no-op.

    `inputs` holds everything that the draws depend on. Classes outside bayestc are deserialized only from
    `trusted_modules`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        inputs: Mapping[str, Any] = {},
        trusted_modules: Collection[str] = (),
    ) -> None:
        self._path = None if path is None else Path(path).expanduser()
        self._trusted_modules = trusted_modules
        self._stages: dict[str, SerializedState] = {}
        self._next_save_time = 0.0
        if self._path is None:
            return
        versions = {f"version of {library}": version(library) for library in ("bayestc", "jax")}
        self._fingerprints = {
            name: compute_fingerprint(value) for name, value in {**inputs, **versions}.items()
        }
        if self._path.exists():
            self._read_file(self._path)
        else:
            self._write_file(self._path)  # fails now, not after the first stage, if the path is unwritable

    @classmethod
    def from_inputs(cls, observations: Observations, terms: Sequence[Term], settings: Settings) -> Checkpoint:
        inputs = {
            "data": observations.get_fingerprint_data(),
            "model": list(terms),
            **settings.get_reproducibility_settings(),
        }
        trusted_modules = {type(component).__module__ for component in (*terms, *LIKELIHOODS.values())}
        return cls(settings.checkpoint_path, inputs, trusted_modules)

    @property
    def is_due(self) -> bool:
        """Whether enough time has passed to save an unfinished stage again."""
        return self._path is not None and time.monotonic() > self._next_save_time

    def run_stage[Result](self, name: str, compute_result: Callable[[], Result]) -> Result:
        """Return the saved result of a stage, or compute and save it."""
        if name in self._stages:
            return self.load_stage(name)
        result = compute_result()
        self.save_stage(name, result)
        return result

    def load_stage(self, name: str) -> Any:
        """Return the saved result of a stage, or None."""
        if name not in self._stages:
            return None
        logger.info("Loading the stage %r from the checkpoint %s", name, self._path)
        return deserialize_state(self._stages[name], self._trusted_modules)

    def save_stage(self, name: str, result: Any) -> None:
        if self._path is None:
            return
        start_time = time.monotonic()
        self._stages[name] = serialize_state(result)
        self._write_file(self._path)
        end_time = time.monotonic()
        interval = max(_MIN_SAVE_INTERVAL_SECONDS, (end_time - start_time) / _MAX_SAVE_TIME_FRACTION)
        self._next_save_time = end_time + interval

    def _write_file(self, path: Path) -> None:
        index = {
            "run": self._fingerprints,
            "stages": {name: stage.nodes for name, stage in self._stages.items()},
        }
        arrays: dict[str, Any] = {name: stage.buffer for name, stage in self._stages.items()}
        arrays[_INDEX_KEY] = np.frombuffer(json.dumps(index).encode(), np.uint8)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **arrays)

    def _read_file(self, path: Path) -> None:
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                index = json.loads(archive[_INDEX_KEY].tobytes())
                self._stages = {
                    name: SerializedState(nodes, archive[name]) for name, nodes in index["stages"].items()
                }
        except (BadZipFile, EOFError, KeyError, ValueError, NotImplementedError) as error:
            raise ValueError(
                f"{path} is damaged, or is not a checkpoint. Delete it to start again, or pass another "
                "path as `checkpoint`."
            ) from error
        mismatches = [name for name, value in self._fingerprints.items() if index["run"].get(name) != value]
        if mismatches:
            raise ValueError(
                f"The checkpoint {path} belongs to another run, which differs in its "
                f"{', '.join(mismatches)}. Repeat that call, or pass another path as `checkpoint`."
            )
