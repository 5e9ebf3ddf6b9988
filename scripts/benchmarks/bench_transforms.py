"""The fast transforms on 1024 × 4096 values, beside a dense product, fht_cpu and SciPy.

python scripts/benchmarks/bench_transforms.py
"""

from functools import partial

import fht_cpu
import jax
import numpy as np
import scipy.fft
from timing import show, timed

from r3jax import r3net

x = np.random.default_rng(0).standard_normal((1024, 4096), np.float32)
on_device = jax.device_put(x)
dense = timed(partial(jax.jit(jax.numpy.inner), on_device, jax.numpy.ones((4096, 4096)))).warm
others = {
    "hadamard": ("fht_cpu, on a copy", lambda: fht_cpu.fht(x.copy())),
    "dct": ("SciPy, all cores", lambda: scipy.fft.dct(x, norm="ortho", workers=-1)),
    "haar_wavelet": ("a plain copy", x.copy),
}
rows = []
for name, (peer, run) in others.items():
    ours = timed(partial(getattr(r3net, name), on_device))
    rows.append(
        {
            "Transform": name,
            "r3jax (ms)": 1e3 * ours.warm,
            "Against dense": dense / ours.warm,
            "Beside": peer,
            "Its time (ms)": 1e3 * timed(run).warm,
            "Compile (s)": ours.first - ours.warm,
        }
    )
show(f"The dense product takes {1e3 * dense:.0f} ms", rows)
