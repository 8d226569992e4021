"""Finding the fewest layers that need more precision for the outputs to reach an SQNR."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from converter.accuracy.noise import EXACT_DB
from converter.errors import ConverterError
from converter.ir import Origin
from converter.progress import Advance
from converter.quantize.measuring import layer_errors, trial
from converter.quantize.modes import DYNAMIC, FLOAT16, FLOAT32, INT16X8, MORE_PRECISE, WEIGHTS_INT8
from converter.quantize.planning.planner import Planner
from converter.quantize.planning.rearranging import only_rearranges
from converter.quantize.recipe import Override, Recipe, layer_of
from converter.quantize.schemes.weights import stored_weights

# A runtime rounds a little differently, and the search would otherwise end on a lucky trial.
_MARGIN_DB = 0.5
# So many standard errors are taken off each figure.
_DOUBTS = 2
# Trials spent on undoing steps. A count, and not a time, so that the result is always the same.
_MOST_UNDOING_TRIALS = 24
# A large model gets as many as add up to this many weights.
_MOST_TRIED_WEIGHTS = 2**28
# A step that slows the model, or one that enlarges it, must remove that much more error.
_RELUCTANCE_DB = {WEIGHTS_INT8: 10, FLOAT16: 20}


class _Step(NamedTuple):
    """Giving a layer a mode, ranked by its SQNR in the one before."""

    sqnr_db: float
    layer: Origin
    mode: str


def search(planner: Planner, recipe: Recipe, target: float, advance: Advance) -> Recipe:
    """Takes the steps that remove most error until they suffice, then undoes those not needed."""

    calibration = planner.calibration

    @functools.cache
    def sqnr(steps: tuple[_Step, ...]) -> float:
        """What new inputs can be counted on to give, or any figure below the target."""
        least = EXACT_DB
        with trial(planner, planner.plan(_with(recipe, steps), advance), advance) as measure:
            # A few values for each call say little. Calls that calibrated can only lower a figure.
            for calls in (calibration.calls, calibration.seen_calls):
                found = measure(calls).values()
                least = min([least, *(x.sqnr_db - _DOUBTS * x.doubt_db for x in found)])
                if least < target + _MARGIN_DB:
                    break
        return least

    def suffice(steps: Sequence[_Step]) -> bool:
        return sqnr(tuple(steps)) >= target + _MARGIN_DB

    if suffice([]):
        return recipe
    stored = {data for node in planner.program.nodes for data in stored_weights(node).values()}
    trials = _MOST_TRIED_WEIGHTS // max(sum(data.size for data in stored), 1)
    steps: list[_Step] = []
    for steps in _steps(planner, recipe):
        # Each further mode means rounding all the weights again.
        if trials < _MOST_UNDOING_TRIALS and suffice(steps):
            break
    count = bisect.bisect_left(range(len(steps)), True, lo=1, key=lambda n: suffice(steps[:n]))
    if count >= len(steps) and (best := sqnr(tuple(steps))) < target:
        raise ConverterError(
            f"the model reaches only {best:.1f} dB with every layer in float, not {target:g} dB",
            "Lower --min-sqnr, or leave out --input-type and --output-type.",
        )
    return _with(recipe, _needed(steps[:count], suffice, min(trials, _MOST_UNDOING_TRIALS)))


def _with(recipe: Recipe, steps: Sequence[_Step]) -> Recipe:
    modes = {step.layer: step.mode for step in steps}
    why = "--min-sqnr needs more precision"
    return recipe.extended(
        *(Override.only(layer, mode, why) for layer, mode in sorted(modes.items()))
    )


def _steps(planner: Planner, recipe: Recipe) -> Iterator[list[_Step]]:
    """The steps that raise each layer once, twice and so on up to float, worst layer first."""
    steps: list[_Step] = []
    previous: dict[Origin, float] = {}
    while True:
        plan = planner.plan(_with(recipe, steps))
        changed = {
            layer_of(node): MORE_PRECISE[treatment.mode] if stored_weights(node) else FLOAT32
            for node, treatment in plan.treatments.items()
            if treatment.changes and (stored_weights(node) or not only_rearranges(node))
        }
        if not changed:
            return
        errors = layer_errors(planner, plan)
        for layer, mode in changed.items():
            # A layer that could not be measured goes last. Its own steps stay in order.
            sqnr = errors.get(layer, EXACT_DB) + _RELUCTANCE_DB.get(mode, 0)
            sqnr = previous[layer] = max(sqnr, previous.get(layer, -EXACT_DB))
            lacks_kernel = mode == DYNAMIC and mode not in planner.target.modes
            steps.append(_Step(sqnr, layer, INT16X8 if lacks_kernel else mode))
        yield sorted(steps, key=lambda step: step.sqnr_db)


def _needed(
    steps: list[_Step], suffice: Callable[[Sequence[_Step]], bool], trials: int
) -> list[_Step]:
    """Tries to do without runs of steps, ever shorter ones, from the least harmful end."""
    length = max(len(steps) // 4, 1)
    while length:
        for stop in range(len(steps), 0, -length):
            fewer = steps[: max(stop - length, 0)] + steps[stop:]
            if not trials:
                return steps
            trials -= 1
            if suffice(fewer):
                steps = fewer
        length //= 2
    return steps
