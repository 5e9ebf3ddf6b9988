"""The poster's models and recipes in PyTorch, channels-last."""

from typing import Any

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class RNL(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.plus, self.minus = (nn.Parameter(0.2 * torch.rand(inputs, units)) for _ in range(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x @ self.plus) / (x @ self.minus + 1)


class Peer:
    def __init__(self, name: str, kind: str, shape: tuple[int, ...], dtype: str) -> None:
        self.autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16")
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
        self.optimiser = (
            torch.optim.Adadelta(weights, rho=0.95, eps=1e-8)
            if name == "mnist-cnn"
            else torch.optim.RMSprop(weights, 1e-3 if name == "mnist-mlp" else 1e-4, alpha=0.9)
        )
        torch.set_flush_denormal(True)  # as XLA does; without it, RMSprop slows down

    def epoch(self, x: Any, y: Any, batch_size: int) -> None:
        x, y = torch.from_numpy(x).to(DEVICE), torch.from_numpy(y).long().to(DEVICE)
        self.model.train()
        for rows in torch.randperm(len(x), device=DEVICE).split(batch_size):
            self.optimiser.zero_grad()
            with self.autocast:
                loss = nn.functional.cross_entropy(self.model(x[rows].permute(0, 3, 1, 2)), y[rows])
            loss.backward()
            self.optimiser.step()
            for w in self.rates:
                w.data.clamp_(min=0)
        loss.item()

    @torch.inference_mode()
    def predict(self, x: Any) -> Any:
        if self.model.training:
            self.model.eval()
        images = torch.from_numpy(x).to(DEVICE).permute(0, 3, 1, 2)
        with self.autocast:
            return self.model(images).argmax(-1).cpu().numpy()
