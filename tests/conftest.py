import gzip
import os
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def full_precision():
    """Products in all of float32, where a GPU would by default keep 10 bits of each factor."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def digits():
    from r3jax import datasets

    return datasets.load("digits")


@pytest.fixture
def idx_files(rng):
    """A tiny data set as the four official MNIST files: ({name: bytes}, x, y)."""
    x, y = rng.integers(0, 256, (30, 6, 6), np.uint8), np.arange(30, dtype=np.uint8) % 3

    def idx(array):
        sizes = np.array(array.shape, ">u4").tobytes()
        return gzip.compress(bytes([0, 0, 8, array.ndim]) + sizes + array.tobytes())

    files = {
        f"{part}-{name}-ubyte.gz": idx(array[rows])
        for part, rows in {"train": slice(20), "t10k": slice(20, 30)}.items()
        for name, array in {"images-idx3": x, "labels-idx1": y}.items()
    }
    return files, x, y


@pytest.fixture
def start_python():
    """Start Python on `devices` CPU devices in each of `hosts` processes, joined on loopback."""
    started = []

    def start(*arguments, devices=1, hosts=1):
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        if hosts > 1:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                address = f"127.0.0.1:{probe.getsockname()[1]}"
            environment |= {"R3JAX_COORDINATOR": address, "R3JAX_HOSTS": str(hosts)}
            environment |= {"no_proxy": "127.0.0.1"}
        started.extend(
            subprocess.Popen(
                [sys.executable, "-X", "faulthandler", *map(str, arguments)],
                env=environment | {"R3JAX_HOST_ID": str(host)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for host in range(hosts)
        )
        return started[-hosts:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def output_of(process):
    try:
        return process.communicate(timeout=200)[0]
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGABRT)  # so that faulthandler shows where it hangs
        return process.communicate()[0]


@pytest.fixture
def run_python(start_python):
    def run(*arguments, **options):
        processes = start_python(*arguments, **options)
        outputs = [output_of(process) for process in processes]
        assert [process.returncode for process in processes] == [0] * len(processes), outputs
        return outputs[0]

    return run
