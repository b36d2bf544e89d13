"""Characters to words, and words to sentences."""
