"""What each runtime's kernels accept, and making a program fit them."""

from importlib import import_module

from converter.options import Options
from converter.targets.narrowing import narrow_floats
from converter.targets.stages import check, conform, finish
from converter.targets.target import Target

__all__ = ["Target", "check", "conform", "finish", "narrow_floats", "target_of"]


def target_of(options: Options) -> Target:
    """Each target is the `TARGET` of the module of its name."""
    target: Target = import_module(f"{__name__}.{options.target}").TARGET
    if options.runtime_version:
        from converter.targets.releases import as_released

        return as_released(target, options.runtime_version)
    return target
