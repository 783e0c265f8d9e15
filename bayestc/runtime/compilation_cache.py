"""Reuse compiled code across processes."""

import jax
from platformdirs import user_cache_path

_MIN_CACHED_COMPILE_SECONDS = 0.05


def enable_compilation_cache() -> None:
    """Enable JAX's persistent compilation cache, unless the user has set its directory or disabled it."""
    if jax.config.jax_compilation_cache_dir is None and jax.config.jax_enable_compilation_cache:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("bayestc") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _MIN_CACHED_COMPILE_SECONDS)
