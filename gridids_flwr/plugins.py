"""Finding a model, strategy, rule or attack by name, and giving it its `options`."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec

from gridids_flwr.errors import InputError, unknown
from gridids_flwr.keys import listed

_LOADED = "gridids_plugin_"


def anchor(reference: str, folder: Path) -> str:
    """`module:name` with a module in `folder` made absolute, so that any worker finds it."""
    module, _, name = reference.rpartition(":")
    path = (
        folder
        / Path(module if module.endswith(".py") else module.replace(".", "/") + ".py").expanduser()
    )
    return f"{path.resolve()}:{name}" if path.is_file() else reference


def find(reference: str, built_in: Mapping[str, Any]) -> Any:
    """The built-in of that name, or what `module:name` refers to."""
    if reference in built_in:
        return built_in[reference]
    location, _, name = reference.rpartition(":")
    try:
        module = (
            _load(Path(location)) if location.endswith(".py") else importlib.import_module(location)
        )
    except Exception as error:
        raise InputError(f"cannot load {reference}: {blame(error) or error}") from error
    if not hasattr(module, name):
        raise unknown(f"name in {location}:", name, [n for n in vars(module) if n[0] != "_"])
    return getattr(module, name)


def _load(path: Path) -> Any:
    # Named by content, so that a long-lived worker never runs an edited file's old code.
    source = path.read_bytes()
    name = _LOADED + hashlib.sha256(source).hexdigest()[:16]
    if name not in sys.modules or not getattr(sys.modules[name], "_complete", False):
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the modules beside it
        exec(compile(source, path, "exec"), vars(module))
        vars(module)["_complete"] = True
    return sys.modules[name]


def blame(error: BaseException) -> str | None:
    """The error with the plug-in's own file and line, if it came through a plug-in."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_LOADED)
    ]
    return f"{places[-1]}: {type(error).__name__}: {error}" if places else None


def parse_options(text: str | None) -> dict[str, Any]:
    options = {}
    for item in listed(text):
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"options: {item!r} should read name=value")
        try:
            parsed = msgspec.json.decode(value)
        except msgspec.DecodeError:
            parsed = value.strip()
        options[name.strip().replace("-", "_")] = parsed
    return options


@lru_cache(maxsize=64)
def _parameters(target: Any) -> list[inspect.Parameter]:
    """A class that takes **kwargs takes its parent's parameters too."""
    own = list(inspect.signature(target).parameters.values())
    if isinstance(target, type) and any(p.kind is p.VAR_KEYWORD for p in own):
        return own + _parameters(target.__mro__[1])
    return own


def parameter_names(target: Any) -> set[str]:
    return {parameter.name for parameter in _parameters(target)}


def option_names(target: Any) -> set[str]:
    """The parameters that `options` can set: keyword-only ones, and those with a default."""
    return {
        p.name for p in _parameters(target) if p.default is not p.empty or p.kind is p.KEYWORD_ONLY
    }


def with_options(target: Callable[..., Any], text: str | None) -> partial[Any]:
    accepted = option_names(target)
    return partial(target, **{k: v for k, v in parse_options(text).items() if k in accepted})
