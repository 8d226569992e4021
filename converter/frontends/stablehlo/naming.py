"""Names for the inputs and outputs of a JAX function, whose arguments and results are trees."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from converter.frontends.stablehlo.format.exported import Exported, Path
from converter.frontends.stablehlo.format.module import Module

# The user's function, where `main` has to compute the symbolic sizes for it.
_WRAPPED = "_wrapped_jax_export_main"


def input_names(exported: Exported, module: Module) -> list[str]:
    """Only the module has the names of parameters, and only of those that it reads."""
    paths = [argument.path for argument in exported.arguments]
    # A platform's index, symbolic sizes and tokens come first.
    slots = module.function(_WRAPPED if _WRAPPED in module.functions else "main").arguments[::-1]
    for at, slot in zip(exported.kept[::-1], slots, strict=False):
        paths[at] = _spelled(module.location(slot).name) or paths[at]
    return _names(paths, "input")


def output_names(exported: Exported, module: Module) -> list[str]:
    """Only the module has the names of a named tuple's fields."""
    paths, notes = list(exported.results), module.functions["main"].attributes["res_attrs"]
    stated = notes[::-1] if isinstance(notes, list) else []
    for at, note in zip(reversed(range(len(paths))), stated, strict=False):
        spelled = _spelled(note.get("jax.result_info")) if isinstance(note, dict) else ()
        paths[at] = spelled[len(spelled) - len(paths[at]) :] or paths[at]
    return _names(paths, "output")


def _spelled(text: object) -> Path:
    """A path as JAX writes it into a module, such as `batch['image']` or `result.logits[0]`."""
    words = re.findall(r"'([^']+)'|(\w+)", text) if isinstance(text, str) else []
    return tuple(key or (int(word) if word.isdecimal() else word) for key, word in words)


def _names(paths: Sequence[Path], anonymous: str) -> list[str]:
    """Each leaf's own key, or its whole path where that is ambiguous.

    A position alone follows the name before it: `state_0`, or `anonymous` and the position.
    """
    whole = [path if path and isinstance(path[0], str) else (anonymous, *path) for path in paths]
    whole = [(anonymous, 0) if path == (anonymous,) else path for path in whole]
    short = [_joined(path[_last_key(path) :]) for path in whole]
    counts = Counter(short)
    chosen = [
        name if counts[name] == 1 else _joined(path)
        for name, path in zip(short, whole, strict=True)
    ]
    if len(set(chosen)) < len(chosen):
        return [f"{name}_{position}" for position, name in enumerate(chosen)]
    return chosen


def _last_key(path: Path) -> int:
    return max(at for at, step in enumerate(path) if isinstance(step, str))


def _joined(path: Path) -> str:
    return "_".join(map(str, path))
