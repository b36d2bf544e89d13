"""One module for each format, with `recognise` and `read`. `fffner.formats.reading.READERS` lists them."""
