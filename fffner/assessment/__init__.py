"""How good a model would be, judged by cross-validation on its annotations alone."""
