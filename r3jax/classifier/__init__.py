"""R3Nets as scikit-learn estimators, with certificates of robustness."""

from r3jax.classifier.base import R3NetFeatures
from r3jax.classifier.classification import R3NetClassifier
from r3jax.classifier.model import Model, logits
from r3jax.classifier.regression import R3NetRegressor
from r3jax.classifier.trial import Trial, put_on_trial

__all__ = [
    "Model",
    "R3NetClassifier",
    "R3NetFeatures",
    "R3NetRegressor",
    "Trial",
    "logits",
    "put_on_trial",
]
