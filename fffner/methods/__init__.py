"""The registry of methods. A method's module, and torch with it, is imported only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from fffner.config.base import unknown
from fffner.errors import ConfigError

if TYPE_CHECKING:
    from fffner.methods.base import Method

METHODS = {
    "fff": "fff.method:Fff",
    "tagger": "tagger:Tagger",
    "student": "student:Student",
    "genre": "generative.genre:Genre",
    "tanl": "generative.tanl:Tanl",
    "prototype": "prototype:Prototype",
    "structshot": "structshot:StructShot",
    "template": "generative.template:Template",
    "entlm": "entlm:EntLm",
    "spanner": "spanner:SpanNer",
    "fff-not-mask": "fff.method:NotMask",
    "fff-no-brackets": "fff.method:NoBrackets",
    "fff-together": "fff.method:Together",
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise ConfigError(unknown("method", name, METHODS))
    module, _, attribute = METHODS[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
