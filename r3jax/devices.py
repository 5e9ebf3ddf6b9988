"""The devices: their mesh and memory, and the start of a job on several hosts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from r3jax.errors import InputError

AXIS = "devices"

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def mesh() -> Mesh:
    """All devices of all hosts, along one axis."""
    return Mesh(np.array(jax.devices()), (AXIS,))


def replicate(tree: Any) -> Any:
    """Put a copy of every array on every device. All hosts must hold the same values."""
    everywhere = NamedSharding(mesh(), PartitionSpec())

    def place(array: Any) -> jax.Array:
        array = np.asarray(array)
        return jax.make_array_from_callback(array.shape, everywhere, lambda _: array)

    return jax.tree.map(place, tree)


def split_rows(tree: Any) -> Any:
    """Under `jit`: share out the leading axis of every array among the devices."""
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh(), PartitionSpec(AXIS)))


def keep_whole(tree: Any) -> Any:
    """Under `jit`: give every device the whole of every array."""
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh(), PartitionSpec()))


def is_main_host() -> bool:
    """Whether this process is the one that prints and writes files."""
    return jax.process_index() == 0


def wait_for_hosts(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def on_main_host(action: Callable[[], Any]) -> bool:
    """Run `action` on the main host alone. All hosts learn if it returned True, or fail with it."""
    if jax.process_count() == 1:
        return action() is True
    failed, outcome = 2, 2
    try:
        if is_main_host():
            outcome = int(action() is True)
    finally:
        outcome = int(multihost_utils.broadcast_one_to_all(np.int32(outcome)))
    if outcome == failed:
        raise InputError("the main host stopped: see its message")
    return bool(outcome)


def start_hosts() -> None:
    """Join a job of several processes, if the environment describes one. Call it before JAX runs.

    Either Slurm started several tasks with `srun`, or R3JAX_COORDINATOR (host:port), R3JAX_HOSTS
    and R3JAX_HOST_ID are set. The coordinator then listens on that address alone. A TPU pod
    is left to JAX's own detection.
    """
    if address := os.environ.get("R3JAX_COORDINATOR"):
        count, index = (os.environ.get(f"R3JAX_{name}", "") for name in ("HOSTS", "HOST_ID"))
        if not (count.isdecimal() and index.isdecimal() and int(index) < int(count)):
            raise InputError("with R3JAX_COORDINATOR, set R3JAX_HOSTS and a lower R3JAX_HOST_ID")
        jax.distributed.initialize(
            address,
            int(count),
            int(index),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        jax.distributed.initialize(cluster_detection_method="slurm")
    elif "," in os.environ.get("TPU_WORKER_HOSTNAMES", "") or _has_tpu():
        with suppress(ValueError):  # a lone host, as in Colab, has no cluster to detect
            jax.distributed.initialize()


def _has_tpu() -> bool:
    is_wanted = "tpu" in (os.environ.get("JAX_PLATFORMS") or "tpu")
    chips = (*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*"))
    return is_wanted and bool(chips) and find_spec("libtpu") is not None


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_traced(tree: Any) -> bool:
    """Whether `jit`, `vmap` or `grad` is at work. The sum shows a `jit` that no leaf would."""
    leaves = jax.tree.leaves((tree, jax.numpy.zeros(()) + 0))
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def copies_under_vmap(tree: Any) -> int:
    """How many times over the `vmap`s that these arrays show will run a computation on them."""
    traced = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.core.Tracer)]
    joint: Any = sum((leaf == leaf).any() for leaf in traced)
    copies = 1
    while getattr(joint, "batch_dim", None) is not None:
        copies, joint = copies * joint.val.shape[joint.batch_dim], joint.val
    return copies


@contextmanager
def float64() -> Iterator[None]:
    """A scope in which JAX has true 64-bit types, whatever the program's own setting.

    Its work runs on the host. If JAX was started without a CPU, a GPU serves, but not a TPU.
    """
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        if (device := jax.local_devices()[0]).platform == "tpu":
            raise InputError("a TPU only emulates float64: set JAX_PLATFORMS=tpu,cpu") from None
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental  # it moved in JAX 0.8
    with home.enable_x64(True), jax.default_device(device):
        yield


def memory() -> int:
    """The bytes that one device has."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit") or host_memory()


def host_memory() -> int:
    """The bytes that this process may use, which a container can limit."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_fits(what: str, size: float, advice: str, *, on_host: bool = False) -> None:
    """Refuse a job of `size` bytes that the device, or the host, cannot hold."""
    owner, limit = ("the host", host_memory()) if on_host else ("a device", memory())
    if size > limit:
        raise InputError(
            f"{what} needs {size / 2**30:,.1f} GiB, and {owner} has {limit / 2**30:.1f}: {advice}"
        )


def least_on_any_host(value: int) -> int:
    """A size that all hosts agree on, although their cores and memory may differ."""
    if jax.process_count() == 1:
        return value
    with jax.core.eval_context():
        return int(multihost_utils.process_allgather(np.int32(value)).min())
