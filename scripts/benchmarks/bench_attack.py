"""The attack beside AutoAttack (torchattacks) and Foolbox's FMN, on MNIST at ℓ₂ radius 0.5.

python scripts/benchmarks/bench_attack.py MNIST [EXAMPLES]
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import foolbox
import numpy as np
import torch
import torchattacks
from timing import seconds, show

from r3jax import attacks, datasets
from r3jax.classifier import R3NetClassifier
from r3jax.training import Architecture, Trained, train

RADIUS = 0.5
Function = Callable[[torch.Tensor], torch.Tensor]


class InTorch(torch.nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function
        self.device_marker = torch.nn.Parameter(torch.zeros(1))  # torchattacks looks for one

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x.flatten(1))


def tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.array(array), dtype=torch.float32)


def stack_in_torch(run: Trained) -> Function:
    design, arrays = run.settings["model"], {k: tensor(v) for k, v in run.arrays.items()}
    is_rnl = design["layers"][0] == "rnl"
    rates = [list(map(tensor, layer.params)) for layer in run.model.layers if is_rnl]

    def logits(x: torch.Tensor) -> torch.Tensor:
        if design["standardise"]:
            x = (x - arrays["standardise.centre"].ravel()) / arrays["standardise.spread"].ravel()
        for at, (plus, minus, m) in enumerate(rates):
            x = x - 1 if at and design["split_ratios"] else x
            x = torch.cat([x, -x], 1).relu() if plus.shape[1] > x.shape[1] else x
            x = x @ plus.T / (x @ minus.T + m)
        for at in range(0 if is_rnl else 3):
            x = (x.relu() if at else x) @ arrays[f"layers.{at}.kernel"] + arrays[
                f"layers.{at}.bias"
            ]
        return design["logit_power"] * torch.log(x + 1e-9) if is_rnl else x

    return logits


def r3net_in_torch(classifier: R3NetClassifier) -> Function:
    network, (readout,), intercept = classifier.model_
    (block,) = network.blocks
    arrays = (
        network.centre,
        network.scale,
        block.weights.values,
        block.offsets,
        readout,
        intercept,
    )
    centre, scale, w, offsets, readout, intercept = map(tensor, arrays)

    def logits(x: Any) -> Any:
        z = (x - centre) / scale @ w.T + offsets
        return torch.cat([z, -z], 1).relu() @ readout.T + intercept

    return logits


def compare(name: str, model: Any, function: Function) -> dict[str, Any]:
    peer, images, labels = InTorch(function).eval(), tensor(x)[:, None], torch.tensor(y).long()
    np.testing.assert_allclose(peer(images), model(x), atol=2e-3)

    def fmn() -> Any:
        bounded = foolbox.PyTorchModel(peer, bounds=(0, 1))
        return foolbox.attacks.L2FMNAttack(steps=1000)(bounded, images, labels, epsilons=RADIUS)[1]

    def ours() -> np.ndarray:
        return attacks.attack_in_batches(model, x, y, RADIUS, box=(0, 1))

    searches = {
        "r3jax": ours,
        "AutoAttack": lambda: torchattacks.AutoAttack(peer, "L2", RADIUS, seed=0)(images, labels),
        "FMN": fmn,
    }
    row: dict[str, Any] = {"Model": name, "First call (s)": seconds(ours)}
    for who, search in searches.items():
        began = time.perf_counter()
        moved = torch.as_tensor(search()).detach().numpy().reshape(x.shape)
        row[f"{who} (s)"] = time.perf_counter() - began
        assert np.linalg.norm((moved - x).reshape(len(x), -1), axis=1).max() < RADIUS * 1.001
        row[who] = f"{np.mean(np.argmax(model(moved), 1) == y):.1%}"
    return row


data, count = datasets.load(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 256
x, y = data.scaling.apply(data.test.x[:count]), data.test.y[:count]
plain = {"noise": 0, "standardise": False, "split": False, "split_ratios": False}
stacks = {
    "RNL": ("rnl", plain),
    "Split-input RNL, no noise": ("rnl", {"noise": 0, "split_ratios": False}),
    "Default RNL": ("rnl", {}),
    "FCL": ("fcl", {}),
}
rows = []
for name, (kind, changes) in stacks.items():
    architecture = Architecture("mnist-mlp", [kind] * 3, hidden=(128, 128))
    run = train(architecture, data, epochs=6, progress=False, **changes)
    rows.append(compare(name, run.model, stack_in_torch(run)))
ridge = R3NetClassifier((512,), window=None).fit(data.scaling.apply(data.train.x), data.train.y)
rows.append(compare("R3Net", ridge.as_function(), r3net_in_torch(ridge)))
show(f"Accuracy under attack on {count} test images. The first call of r3jax compiles.", rows)
