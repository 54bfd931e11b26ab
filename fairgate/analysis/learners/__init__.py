"""The models that a backtest compares. Only CatBoost is ever promoted."""

from collections.abc import Callable
from importlib.util import find_spec

from fairgate.analysis.learners.chaid import Chaid
from fairgate.analysis.learners.classic import Stack, cart, forest, logistic
from fairgate.config.training import Training
from fairgate.core.errors import UsageError, did_you_mean
from fairgate.model.booster import Booster
from fairgate.training.fit import Learner

SCREEN = "screen"
NEURAL = ("tabnet", "deepfm", "wide_deep", "deep_cross")
_MAKERS: dict[str, Callable[[Training], Learner]] = {
    "catboost": Booster,
    "logistic": logistic,
    "forest": forest,
    "stack": Stack,
    "cart": cart,
    "chaid": lambda _: Chaid(),
}
MODELS = (*_MAKERS, *NEURAL, SCREEN)


def check_model(name: str) -> None:
    """Raise unless a model of this name exists and its library is installed."""
    if name not in MODELS:
        raise UsageError(
            f"There is no model '{name}'.{did_you_mean(name, MODELS)} The models are: {', '.join(MODELS)}."
        )
    if name in NEURAL and not find_spec("torch"):
        raise UsageError(f"'{name}' needs PyTorch. In Fairgate's folder, run: pip install '.[neural]'")


def make_learner(name: str, settings: Training) -> Learner:
    """Make an unfitted learner by its name in `MODELS`. The baseline, `screen`, is not a learner."""
    if name in NEURAL:
        from fairgate.analysis.learners.neural import NeuralLearner

        return NeuralLearner(name, settings.seed)
    return _MAKERS[name](settings)
