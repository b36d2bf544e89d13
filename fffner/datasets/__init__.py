"""Datasets: the benchmark's ten and the user's own, with their splits and folds."""
