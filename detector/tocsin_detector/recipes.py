"""How a new federation trains each architecture. Every figure here was chosen on validation flows."""

from tocsin_detector.spec import ModelSpec, TrainingSettings

_FINE = TrainingSettings(learning_rate=0.015, epsilon=0.001)
_BY_ARCHITECTURE = {
    "mlp": TrainingSettings(learning_rate=0.01, epsilon=0.001, batch_size=128, prior_adjustment=1),
    "cnn-gru": _FINE,
    "gru": _FINE,
    "autoencoder": _FINE,
}
_BY_ARCHITECTURE_AND_SCHEMA = {
    # Its classes are even and overlap, so what is scarce there is precision, not examples of a rare family.
    ("mlp", "unsw-nb15"): TrainingSettings(
        steps=30,
        batch_size=256,
        learning_rate=0.004,
        epsilon=0.001,
        balance=0,
        prior_adjustment=1,
        settled=1,
        anchor=0,
    ),
}


def default_training(spec: ModelSpec) -> TrainingSettings:
    general = _BY_ARCHITECTURE.get(spec.architecture, TrainingSettings())
    return _BY_ARCHITECTURE_AND_SCHEMA.get((spec.architecture, spec.flow_schema), general)
