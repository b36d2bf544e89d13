"""The exceptions that fffner raises on purpose. Their messages are written for the user."""


class FffnerError(Exception):
    """Base class of every error that fffner raises on purpose."""


class InputError(FffnerError):
    """A text or annotation input cannot be read. The message names the file and the place."""


class ConfigError(FffnerError):
    """A parameter is unknown, out of range, or does not fit the others."""


class ModelError(FffnerError):
    """A model folder or backbone is missing, damaged or of a newer format."""


class TrainingError(FffnerError):
    """Training diverged, learned nothing or ran out of memory. The message says what to change."""


class OutputError(FffnerError):
    """A result cannot be written where, or in the format that, it was asked for."""
