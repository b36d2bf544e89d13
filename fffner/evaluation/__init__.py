"""The one scorer: exact-match metrics, and the mistakes behind them."""

from fffner.evaluation.metrics import Confusion, Metrics, Scores, TypeScores, measure
from fffner.evaluation.mistakes import Mistake, find_mistakes

__all__ = ["Confusion", "Metrics", "Mistake", "Scores", "TypeScores", "find_mistakes", "measure"]
