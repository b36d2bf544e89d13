"""One module for each format, with `recognise` and `read`. `fffner.formats.detect.READERS` lists them."""
