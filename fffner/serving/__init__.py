"""The HTTP service: predictions, a page to try them on, and live learning for Label Studio."""
