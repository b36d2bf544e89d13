"""The registry of methods. A method's module is imported only when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fffner.config.base import unknown
from fffner.errors import ConfigError

if TYPE_CHECKING:
    from fffner.methods.base import Method

METHODS = {
    "fff": "fff.method:Fff",
    "probe": "probe.method:Probe",
    "tagger": "tagger:Tagger",
    "student": "tagger:Student",
    "genre": "baselines.genre:Genre",
    "tanl": "baselines.tanl:Tanl",
    "prototype": "baselines.prototype:Prototype",
    "structshot": "baselines.structshot:StructShot",
    "template": "baselines.template:Template",
    "entlm": "baselines.entlm:EntLm",
    "spanner": "baselines.spanner:SpanNer",
    # The paper's ablations. They change only the markers around a span.
    **dict.fromkeys(["fff-not-mask", "fff-no-brackets", "fff-together"], "fff.method:Fff"),
}
# The methods whose exports run without torch.
TORCH_FREE = [name for name, target in METHODS.items() if not target.startswith("baselines.")]


def get_method(name: str) -> "Method":
    if name not in METHODS:
        raise ConfigError(unknown("method", name, METHODS))
    return resolve_name(f"{__name__}.{METHODS[name]}")()
