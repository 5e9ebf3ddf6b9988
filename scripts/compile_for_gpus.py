"""Compile r3jax's programs for an H100 and a T4 that need not be there, and print what XLA made.

It needs the cuda extra. The figures are the compiler's, and no timings.

JAX_PLATFORMS=cpu python scripts/compile_for_gpus.py [A WORD OF A PROGRAM'S NAME]
"""

import math
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental import topologies
from jax.tree_util import Partial

from r3jax import datasets, devices, montecarlo, report, tuning
from r3jax.studies import Setting, limits
from r3jax.studies.catalogue import Catalogue, stacked_values
from r3jax.training import Architecture, named_recipe, steps
from r3jax.training.preparation import OwnParts, prepare

DESCRIPTION = """
gpu_device_info {{
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: {threads}
  shared_memory_per_block: 49152 shared_memory_per_block_optin: {shared}
  shared_memory_per_core: {shared} registers_per_core_limit: 65536 registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  core_count: {cores} fpus_per_core: {units} clock_rate_ghz: {clock}
  memory_bandwidth: {bandwidth} l2_cache_size: {cache} device_memory_size: {memory}
  cuda_compute_capability {{ major: {major} minor: {minor} }}
}}
platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 23 }}
"""
FIELDS = "threads shared cores units clock bandwidth cache memory major minor".split()  # noqa: SIM905
GPUS = {
    "H100": (2048, 232448, 132, 128, 1.98, 3352 * 10**9, 50 * 2**20, 849 * 10**8, 9, 0),
    "T4": (1024, 65536, 40, 64, 1.59, 320 * 10**9, 4 * 2**20, 158 * 10**8, 7, 5),
}
STUDIES = {
    "Figure 1: 16 → 32": Setting(input_dim=16, widths=(32,)),
    "784 → 8 × 512": Setting(input_dim=784, widths=(512,) * 8),
    "Orthonormal": Setting(input_dim=256, widths=(256, 512, 1024), weights="orthonormal"),
    "Rademacher 256 → 256, 256": Setting(input_dim=256, widths=(256, 256), weights="rademacher"),
    "Fixed 784 → 1024, 2048": Setting(input_dim=784, widths=(1024, 2048), fixed=True),
    "1,024 blocks of 32": Setting(input_dim=16, widths=(32,) * 1024),
}
IMAGES = {"mnist-mlp": (28, 28, 1), "mnist-cnn": (28, 28, 1), "cifar10-cnn": (32, 32, 3)}
KERNEL = re.compile(r"= (.*?) (?:fusion|custom-call|copy)\(")


def compiled_for(gpu: str, function: Callable[..., Any], *arguments: Any) -> Any:
    description = DESCRIPTION.format(**dict(zip(FIELDS, GPUS[gpu], strict=True)))
    topology = topologies.get_topology_desc(
        "gpu", "cuda", target_config=description, topology="1x1x1"
    )
    mesh = jax.sharding.Mesh(topology.devices, devices.AXIS)
    place = jax.NamedSharding(mesh, jax.sharding.PartitionSpec())
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=place), arguments
    )
    jax.clear_caches()  # a traced step holds its mesh
    with patch.object(devices, "mesh", lambda: mesh):
        return jax.jit(function).lower(*shapes).compile()


def kernels_and_bytes(program: str) -> tuple[int, int]:
    """Those of all loops' bodies, each taken once. An update in place counts its whole array."""
    bodies = set(re.findall(r"body=(%[\w.-]+)", program))
    parts = (part for part in program.split("\n\n") if part.split(" ", 1)[0].strip() in bodies)
    results = [result for part in parts for result in KERNEL.findall(part)]
    arrays = (each for result in results for each in re.findall(r"([a-z]+\d*)\[([\d,]*)\]", result))
    sizes = (
        max(int(re.sub(r"\D", "", kind) or 8) // 8, 1)
        * math.prod(map(int, re.findall(r"\d+", sides)))
        for kind, sides in arrays
    )
    return len(results), sum(sizes)


def study_row(name: str, gpu: str) -> dict[str, Any]:
    key, memory = jax.random.key(0), GPUS[gpu][FIELDS.index("memory")] * 3 // 4  # JAX's share
    plan = STUDIES[name].plan(key)
    catalogue = Catalogue.of(plan, None)
    with patch.object(devices, "memory", lambda: memory):
        chunk = limits.pace(plan, None, 10**9).chunk_size
    sampler = Partial(stacked_values, plan, catalogue, np.float32(0.25))
    estimate = partial(montecarlo.estimate, samples=64 * chunk, chunk_size=chunk)
    program = compiled_for(gpu, estimate, sampler, key)
    kernels, written = kernels_and_bytes(program.as_text())
    return {
        "Study": name,
        "GPU": gpu,
        "Chunk": f"{chunk:,}",
        "Kernels": kernels,
        "Written (MiB)": f"{written / 2**20:,.0f}",
        "Scratch (MiB)": f"{program.memory_analysis().temp_size_in_bytes / 2**20:,.0f}",
        "Planned (MiB)": f"{chunk * limits.bytes_a_sample(plan)[1] / 2**20:,.0f}",
    }


def training_row(model: str, gpu: str) -> dict[str, Any]:
    x, y = np.zeros((1280, *IMAGES[model]), np.uint8), np.arange(1280) % 10
    data, recipe = datasets.from_arrays((x, y), (x, y)), named_recipe("tuned", model)
    prepared = prepare(Architecture(model), data, recipe, 0, OwnParts())
    state = steps.epoch_start(prepared.job, prepared.run.arrays, prepared.run.optimiser_state, 0)

    def some_steps(state: steps.State, data: steps.EpochData) -> steps.State:
        step = partial(steps.one_step, prepared.job, data=data)
        return jax.lax.fori_loop(0, 8, lambda _, so_far: step(so_far), state)

    program = compiled_for(gpu, some_steps, state, prepared.epoch_data(1))
    kernels, written = kernels_and_bytes(text := program.as_text())
    forms = ("Forward|BiasActivationForward", "BackwardInput", "BackwardFilter")
    counts = (len(re.findall(rf'"__cudnn\$conv(?:{form})"', text)) for form in forms)
    return {
        "Training step": model,
        "GPU": gpu,
        "Kernels": kernels,
        "Written (MiB)": f"{written / 2**20:,.0f}",
        "Scratch (MiB)": f"{program.memory_analysis().temp_size_in_bytes / 2**20:,.0f}",
        "cuDNN: forward, input, filter": ", ".join(map(str, counts)),
    }


with tuning.plain_jax():
    for row, programs in ((study_row, STUDIES), (training_row, IMAGES)):
        if names := [name for name in programs if "".join(sys.argv[1:]) in name]:
            print(report.markdown([row(name, gpu) for name in names for gpu in GPUS]), end="\n\n")
