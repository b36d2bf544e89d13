"""The one scorer: exact-match metrics, and the mistakes behind them."""

from fffner.evaluation.metrics import Metrics, measure

__all__ = ["Metrics", "measure"]
