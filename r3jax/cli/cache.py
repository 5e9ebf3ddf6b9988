"""The commands' cache of compiled programs. Importing the library never turns it on."""

import os

import jax
import platformdirs

_MOST_BYTES = 2**28
_LEAST_SECONDS = 0.02  # a quicker compilation is not worth a file


def keep_compiled_programs() -> None:
    """In the user's cache folder, unless JAX has been given its own, or it cannot be written."""
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    # With convolutions in a CUDA graph, a program from the cache fails with "No DNN support".
    if "+CONVOLUTION" in os.environ.get("XLA_FLAGS", ""):
        return
    folder = platformdirs.user_cache_path("r3jax") / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # its files are run as code
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_SECONDS)
