"""The public Python names. `fffner` imports each from its module here when it is first used."""
