"""Methods on an encoder-decoder backbone, which write or score text."""
