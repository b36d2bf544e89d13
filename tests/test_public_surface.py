"""What users write programs against. A line may be added to the recorded list; once released, none may leave it."""

from inspect import Parameter, isfunction, signature
from pathlib import Path

from typer.main import get_command

import fffner
from fffner.cli import app
from fffner.datasets.paper import PRESETS
from fffner.flows.benchmark import benchmark
from fffner.flows.predict import predict
from fffner.flows.retrain import retrain
from fffner.methods import METHODS, method_class
from fffner.pipeline.params import Params

RECORDED = Path(__file__).parent / "fixtures" / "public-surface.txt"
# `suggest` takes its model and its texts as one list of paths. tests/cli/test_suggest.py runs the released form.
TAKEN_BY_A_LIST = {"command suggest #1 required"}


def arguments(name, function):
    for place, parameter in enumerate(signature(function).parameters.values()):
        required = " required" * (parameter.default is Parameter.empty)
        if parameter.name != "self":
            yield f"{name} {parameter.name}{f' #{place}' * (parameter.kind != Parameter.KEYWORD_ONLY)}{required}"


def keys(settings):
    for name, field in settings.model_fields.items():
        inner = hasattr(field.annotation, "model_fields")
        yield from (f"{name}.{key}" for key in keys(field.annotation)) if inner else [name]


def python_names():
    yield from (f"python {name}" for name in fffner.__all__)
    for name in ("train", "load", "assess", "check", "suggest", "Entity", "Record"):
        yield from arguments(f"python {name}", getattr(fffner, name))
    for kind in (fffner.Model, fffner.Entity, fffner.Record):
        for name, member in vars(kind).items():
            if not name.startswith("_") and (isfunction(member) or isinstance(member, property)):
                yield (line := f"python {kind.__name__}.{name}")
                yield from arguments(line, member) if isfunction(member) else ()


def surface():
    yield from python_names()
    for name, command in get_command(app).commands.items():
        yield f"command {name}"
        in_order = sorted(command.params, key=lambda parameter: parameter.param_type_name == "option")
        for place, parameter in enumerate(in_order):
            spellings = parameter.opts if parameter.param_type_name == "option" else [f"#{place}"]
            yield from (f"command {name} {spelling}{' required' * parameter.required}" for spelling in spellings)
    for flow in (benchmark, predict, retrain):
        yield from arguments(f"flow {flow.fn.__name__}", flow.fn)
    yield from (f"params {key}" for key in keys(Params))
    yield from (f"preset {name}" for name in PRESETS)
    common = set.intersection(*(set(keys(method_class(name).settings_class)) for name in METHODS))
    yield from (f"setting {key}" for key in common)
    for name in METHODS:
        yield f"method {name}"
        yield from (f"method {name} {key}" for key in set(keys(method_class(name).settings_class)) - common)


def test_the_public_surface_is_the_recorded_one():
    recorded, present = set(RECORDED.read_text().splitlines()), set(surface())
    now_optional = {f"{line} required" for line in present}
    assert not recorded - present - now_optional - TAKEN_BY_A_LIST, "programs written against a release use these"
    assert not present - recorded, f"new public names stay for good: check them, and add them to {RECORDED.name}"
