"""Retraining on an inbox of annotations, and the versions that it makes."""
