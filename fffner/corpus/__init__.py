"""Prediction over many files, with an output for each. `fffner predict -o OUT/` and the predict flow both use it."""
