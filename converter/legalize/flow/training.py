"""The fused updates of optimizers, for training on the device.

Each formula takes the op's inputs with its variables read, and returns those variables' new values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.ir import Value
from converter.legalize.edges import Edge, Refused, Variable
from converter.legalize.flow.variables import LOCKS, tensors
from converter.legalize.registry import keywords, lowers
from converter.legalize.scope import Scope
from converter.rewrite.builder import Builder
from converter.savedmodel import TfNode

Formula = Callable[..., Sequence[Value]]


def _applies(*names: str, options: str = "") -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        @lowers(*names, ignores=f"{LOCKS} {options}", writes=True)
        def apply(b: Scope, *inputs: Edge, node: TfNode) -> Edge:
            values = tensors(b, *inputs)
            if isinstance(values, Refused):
                return values
            for handle, new in zip(
                inputs, formula(b, *values, **keywords(formula, node)), strict=False
            ):
                if not isinstance(handle, Variable):
                    raise TypeError("the first inputs must be variables")
                b.session.state.write(b, handle, new)
            return inputs[0]

        return formula

    return register


def _both(name: str) -> tuple[str, str]:
    return f"ResourceApply{name}", f"Apply{name}"


def _decayed(b: Builder, average: Value, sample: Value, decay: Value) -> Value:
    return b.ADD(average, b.MUL(b.SUB(sample, average), b.SUB(1, decay)))


@_applies(*_both("GradientDescent"))
def _gradient_descent(b: Builder, weights: Value, rate: Value, gradient: Value) -> list[Value]:
    return [b.SUB(weights, b.MUL(gradient, rate))]


@_applies(*_both("Momentum"), options="use_nesterov")
def _momentum(b: Builder, *inputs: Value, use_nesterov: bool) -> list[Value]:
    weights, velocity, rate, gradient, momentum = inputs
    velocity = b.ADD(b.MUL(velocity, momentum), gradient)
    step = b.ADD(gradient, b.MUL(velocity, momentum)) if use_nesterov else velocity
    return [b.SUB(weights, b.MUL(step, rate)), velocity]


@_applies("ResourceApplyKerasMomentum", options="use_nesterov")
def _keras_momentum(b: Builder, *inputs: Value, use_nesterov: bool) -> list[Value]:
    weights, velocity, rate, gradient, momentum = inputs
    descent = b.MUL(gradient, rate)
    velocity = b.SUB(b.MUL(velocity, momentum), descent)
    step = b.SUB(b.MUL(velocity, momentum), descent) if use_nesterov else velocity
    return [b.ADD(weights, step), velocity]


@_applies(*_both("Adam"), options="use_nesterov")
def _adam(b: Builder, *inputs: Value, use_nesterov: bool) -> list[Value]:
    weights, mean, power, beta1_power, beta2_power, rate, beta1, beta2, epsilon, gradient = inputs
    rate = b.DIV(b.MUL(rate, b.SQRT(b.SUB(1, beta2_power))), b.SUB(1, beta1_power))
    mean = _decayed(b, mean, gradient, beta1)
    power = _decayed(b, power, b.SQUARE(gradient), beta2)
    direction = _decayed(b, mean, gradient, beta1) if use_nesterov else mean
    return [
        b.SUB(weights, b.DIV(b.MUL(direction, rate), b.ADD(b.SQRT(power), epsilon))),
        mean,
        power,
    ]


@_applies(*_both("AdagradV2"), options="update_slots")
def _adagrad(b: Builder, *inputs: Value, update_slots: bool) -> list[Value]:
    weights, total, rate, epsilon, gradient = inputs
    total = b.ADD(total, b.SQUARE(gradient)) if update_slots else total
    return [b.SUB(weights, b.DIV(b.MUL(gradient, rate), b.ADD(b.SQRT(total), epsilon))), total]


@_applies(*_both("RMSProp"))
def _rms_prop(b: Builder, *inputs: Value) -> list[Value]:
    weights, power, velocity, rate, rho, momentum, epsilon, gradient = inputs
    power = _decayed(b, power, b.SQUARE(gradient), rho)
    step = b.DIV(b.MUL(gradient, rate), b.SQRT(b.ADD(power, epsilon)))
    velocity = b.ADD(b.MUL(velocity, momentum), step)
    return [b.SUB(weights, velocity), power, velocity]
