"""The RR row of the poster's MNIST CNN in Keras, as a check of ours that shares no model code.

python scripts/benchmarks/keras_mnist_cnn.py mnist 0 1 2
"""

import sys

import numpy as np
from peer_keras import Peer, keras

from r3jax import datasets

data = datasets.load(sys.argv[1])
(x, y), (test_x, test_y) = (
    (images.reshape(-1, 28, 28, 1) / np.float32(255), labels)
    for images, labels in (data.train, data.test)
)
for seed in map(int, sys.argv[2:]):
    keras.utils.set_random_seed(seed)
    model = Peer("mnist-cnn", "rnl", x.shape[1:], "float32").model
    model.fit(x, y, batch_size=128, epochs=12, verbose=0)
    predicted = model.predict(test_x, batch_size=500, verbose=0).argmax(-1)
    print(f"seed {seed}: {np.mean(predicted == test_y):.2%}", flush=True)
