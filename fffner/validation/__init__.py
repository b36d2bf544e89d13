"""Checks of data: annotations before training, ingested data sets, folds and sampled examples."""
