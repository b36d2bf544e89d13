"""A module for each family of output formats. `fffner.formats.writing` picks one, and opens the destination."""
