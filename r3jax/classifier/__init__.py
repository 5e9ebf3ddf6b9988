"""Linear readouts on R3Net features, with certificates of robustness."""

from r3jax.classifier.estimators import R3NetClassifier, R3NetFeatures
from r3jax.classifier.model import Model, logits
from r3jax.classifier.trial import Trial, put_on_trial

__all__ = ["Model", "R3NetClassifier", "R3NetFeatures", "Trial", "logits", "put_on_trial"]
