"""The poster's models and recipes in Keras 3, on its JAX backend."""

import os
from typing import Any

os.environ.setdefault("KERAS_BACKEND", "jax")
import keras
from keras import layers


class RNL(layers.Layer):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units

    def build(self, shape: tuple[int, ...]) -> None:
        self.plus, self.minus = (
            self.add_weight(
                shape=(shape[-1], self.units),
                initializer=keras.initializers.RandomUniform(0, 0.2),
                constraint="non_neg",
            )
            for _ in range(2)
        )

    def call(self, x: Any) -> Any:
        return (x @ self.plus) / (x @ self.minus + 1)


class Peer:
    def __init__(self, name: str, kind: str, shape: tuple[int, ...], dtype: str) -> None:
        keras.config.set_dtype_policy("mixed_bfloat16" if dtype == "bfloat16" else dtype)

        def dense(units: int, dropout: float, activation: str | None = "relu") -> list[Any]:
            layer = RNL(units) if kind == "rnl" else layers.Dense(units, activation)
            return [layer, layers.Dropout(dropout)]

        def stage(first: int, second: int, padding: str) -> list[Any]:
            return [
                layers.Conv2D(first, 3, padding=padding, activation="relu"),
                layers.Conv2D(second, 3, activation="relu"),
                layers.MaxPooling2D(),
                layers.Dropout(0.25),
            ]

        if name == "mnist-mlp":
            body = [layers.Flatten(), *dense(512, 0.2), *dense(512, 0.2), *dense(10, 0.2, None)]
            optimiser = keras.optimizers.RMSprop(1e-3)
        elif name == "mnist-cnn":
            body = [
                *stage(32, 64, "valid"),
                layers.Flatten(),
                *dense(128, 0.5),
                *dense(10, 0, None),
            ]
            optimiser = keras.optimizers.Adadelta(1.0, epsilon=1e-8)
        else:
            body = [*stage(32, 32, "same"), *stage(64, 64, "same"), layers.Flatten()]
            body += [*dense(512, 0.5), *dense(10, 0, None)]
            optimiser = keras.optimizers.RMSprop(1e-4)
        self.model = keras.Sequential([keras.Input(shape), *body])
        self.model.compile(optimiser, keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    def epoch(self, x: Any, y: Any, batch_size: int) -> None:
        self.model.fit(x, y, batch_size=batch_size, verbose=0)

    def predict(self, x: Any) -> Any:
        return self.model.predict_on_batch(x).argmax(-1)
