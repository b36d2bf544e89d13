"""The registry of methods. A method's module, and torch with it, is imported only when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fffner.config.base import unknown
from fffner.errors import ConfigError

if TYPE_CHECKING:
    from fffner.methods.base import Method

# Full names, because the pipeline follows strings of this form to find the code that a stage depends on.
METHODS = {
    "fff": "fffner.methods.fff.method:Fff",
    "probe": "fffner.methods.probe.method:Probe",
    "tagger": "fffner.methods.tagger:Tagger",
    "student": "fffner.methods.tagger:Student",
    "genre": "fffner.methods.baselines.genre:Genre",
    "tanl": "fffner.methods.baselines.tanl:Tanl",
    "prototype": "fffner.methods.baselines.prototype:Prototype",
    "structshot": "fffner.methods.baselines.structshot:StructShot",
    "template": "fffner.methods.baselines.template:Template",
    "entlm": "fffner.methods.baselines.entlm:EntLm",
    "spanner": "fffner.methods.baselines.spanner:SpanNer",
    "fff-not-mask": "fffner.methods.fff.method:NotMask",
    "fff-no-brackets": "fffner.methods.fff.method:NoBrackets",
    "fff-together": "fffner.methods.fff.method:Together",
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise ConfigError(unknown("method", name, METHODS))
    return resolve_name(METHODS[name])
