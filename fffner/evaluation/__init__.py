"""The one scorer: exact-match metrics, and the mistakes behind them."""
