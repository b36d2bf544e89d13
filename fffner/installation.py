"""Which distribution is installed: the full fffner, or fffner-runtime, which has the same source and no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from fffner.errors import ConfigError

INSTALL_FULL = "To install the full package, run `pip install .` in fffner's checkout."


def has_full_package() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


@contextmanager
def full_package_reported() -> Iterator[None]:
    """Under fffner-runtime, turn the failed import of a library that it leaves out into a `ConfigError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if has_full_package():
            raise
        library = (error.name or "library for it").partition(".")[0]
        raise ConfigError(
            f"This needs the full fffner package, as fffner-runtime has no {library}. {INSTALL_FULL}"
        ) from error
