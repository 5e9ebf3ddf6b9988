"""The poster's models and recipes in PyTorch, channels-last."""

from typing import Any

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # as JAX has it


class RNL(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.plus, self.minus = (nn.Parameter(0.2 * torch.rand(inputs, units)) for _ in range(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x @ self.plus) / (x @ self.minus + 1)


class Peer:
    def __init__(self, name: str, kind: str, shape: tuple[int, ...], dtype: str) -> None:
        self.autocast = torch.autocast(
            DEVICE, torch.bfloat16, enabled=dtype == "bfloat16", cache_enabled=False
        )
        linear = RNL if kind == "rnl" else nn.Linear

        def hidden(inputs: int, units: int, dropout: float) -> list[nn.Module]:
            return [linear(inputs, units), *[nn.ReLU()] * (kind == "fcl"), nn.Dropout(dropout)]

        def stage(inputs: int, first: int, second: int, padding: int) -> list[nn.Module]:
            one, two = nn.Conv2d(inputs, first, 3, padding=padding), nn.Conv2d(first, second, 3)
            return [one, nn.ReLU(True), two, nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout(0.25)]

        if name == "mnist-mlp":
            body = [nn.Flatten(), *hidden(784, 512, 0.2), *hidden(512, 512, 0.2)]
            body += [linear(512, 10), nn.Dropout(0.2)]
        elif name == "mnist-cnn":
            body = [*stage(1, 32, 64, 0), nn.Flatten(), *hidden(9216, 128, 0.5), linear(128, 10)]
        else:
            body = [*stage(shape[-1], 32, 32, 1), *stage(32, 64, 64, 1), nn.Flatten()]
            body += [*hidden(2304, 512, 0.5), linear(512, 10)]
        self.model = nn.Sequential(*body).to(DEVICE, memory_format=torch.channels_last)
        weights = list(self.model.parameters())
        self.rates = [w for layer in body if isinstance(layer, RNL) for w in layer.parameters()]
        options = {"capturable": isinstance(self, GraphedPeer)}
        if name == "mnist-cnn":
            self.optimiser = torch.optim.Adadelta(weights, rho=0.95, eps=1e-8, **options)
        else:
            rate = 1e-3 if name == "mnist-mlp" else 1e-4
            self.optimiser = torch.optim.RMSprop(weights, rate, alpha=0.9, **options)
        torch.set_flush_denormal(True)  # as XLA does; without it, RMSprop slows down
        self.x = self.y = None

    def step(self, rows: torch.Tensor) -> torch.Tensor:
        self.optimiser.zero_grad()
        with self.autocast:
            logits = self.model(self.x[rows].permute(0, 3, 1, 2))
            loss = nn.functional.cross_entropy(logits, self.y[rows])
        loss.backward()
        self.optimiser.step()
        for w in self.rates:
            w.data.clamp_(min=0)
        return loss.detach()

    def epoch(self, x: Any, y: Any, batch_size: int) -> None:
        if self.x is None:  # the data stays on the device, as r3jax's does
            self.x, self.y = torch.from_numpy(x).to(DEVICE), torch.from_numpy(y).long().to(DEVICE)
        self.model.train()
        for rows in torch.randperm(len(x), device=DEVICE).split(batch_size):
            loss = self.step(rows)
        loss.item()

    @torch.inference_mode()
    def predict(self, x: Any) -> Any:
        if self.model.training:
            self.model.eval()
        images = torch.from_numpy(x).to(DEVICE).permute(0, 3, 1, 2)
        with self.autocast:
            return self.model(images).argmax(-1).cpu().numpy()


class GraphedPeer(Peer):
    """The whole step is recorded once as a CUDA graph, which takes Python out of the loop."""

    graph = None

    def step(self, rows: torch.Tensor) -> torch.Tensor:
        if self.graph is None:
            self.rows, self.graph = rows.clone(), torch.cuda.CUDAGraph()
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                for _ in range(3):
                    super().step(self.rows)
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self.loss = super().step(self.rows)
        self.rows[: len(rows)] = rows
        self.graph.replay()
        return self.loss
