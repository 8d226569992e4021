"""The fused updates of optimizers, for training on the device.

Each formula takes the op's inputs with its variables read, and returns those variables' new values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from converter.compose.elementwise import clip
from converter.compose.indexing import overwrite_rows
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.format.opdefs import tensorflow_op
from converter.frontends.tensorflow.lowering.edges import Edge, Variable
from converter.frontends.tensorflow.lowering.flow.variables import LOCKS
from converter.frontends.tensorflow.lowering.registry import keywords, lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

Formula = Callable[..., Sequence[Value]]

_DISTINCT = "The indices must be distinct, as optimizers make them."


def _applies(name: str, options: str = "", indices_at: int = 0) -> Callable[[Formula], Formula]:
    """Register an optimizer. Its sparse op, if it has one, takes indices at this position."""

    def ops(form: str) -> list[str]:
        return [op for op in (f"{form}{name}", f"Resource{form}{name}") if tensorflow_op(op)]

    def register(formula: Formula) -> Formula:
        ignores = f"{LOCKS} {options}"
        lowers(*ops("Apply"), ignores=ignores, writes=True)(_lowering(formula, 0))
        if indices_at:
            sparse = lowers(*ops("SparseApply"), limits=_DISTINCT, ignores=ignores, writes=True)
            sparse(_lowering(formula, indices_at))
        return formula

    return register


def _lowering(formula: Formula, indices_at: int) -> Callable[..., Edge]:
    def apply(b: Scope, *inputs: Edge, node: TfNode) -> Edge:
        values = [b.tensor(edge) for edge in inputs]
        variables = [edge for edge in inputs if isinstance(edge, Variable)]
        update = functools.partial(formula, b, **keywords(formula, node))
        results = _on_rows(b, update, values, indices_at) if indices_at else update(*values)
        for variable, result in zip(variables, results, strict=False):
            b.state.write(b, variable, result)
        return variables[0]

    return apply


def _on_rows(b: Builder, update: Formula, inputs: list[Value], indices_at: int) -> list[Value]:
    """Update only the rows of the variables that a sparse gradient, ahead of its indices, has."""
    rows = b.cast(inputs.pop(indices_at), I32)
    parts = [
        b.GATHER(x, rows) if x.rank and at < indices_at - 1 else x for at, x in enumerate(inputs)
    ]
    return [overwrite_rows(b, x, rows, new) for x, new in zip(inputs, update(*parts), strict=False)]


def _decayed(b: Builder, average: Value, sample: Value, decay: Value) -> Value:
    return b.ADD(average, b.MUL(b.SUB(sample, average), b.SUB(1, decay)))


def _stepped(b: Builder, weights: Value, direction: Value, rate: Value, scale: Value) -> Value:
    return b.SUB(weights, b.DIV(b.MUL(direction, rate), scale))


@_applies("GradientDescent")
def _gradient_descent(b: Builder, weights: Value, rate: Value, gradient: Value) -> list[Value]:
    return [b.SUB(weights, b.MUL(gradient, rate))]


@_applies("Momentum", "use_nesterov", indices_at=4)
def _momentum(b: Builder, *inputs: Value, use_nesterov: bool) -> list[Value]:
    weights, velocity, rate, gradient, momentum = inputs
    velocity = b.ADD(b.MUL(velocity, momentum), gradient)
    step = b.ADD(gradient, b.MUL(velocity, momentum)) if use_nesterov else velocity
    return [b.SUB(weights, b.MUL(step, rate)), velocity]


@_applies("KerasMomentum", "use_nesterov", indices_at=4)
def _keras_momentum(b: Builder, *inputs: Value, use_nesterov: bool) -> list[Value]:
    weights, velocity, rate, gradient, momentum = inputs
    descent = b.MUL(gradient, rate)
    velocity = b.SUB(b.MUL(velocity, momentum), descent)
    step = b.SUB(b.MUL(velocity, momentum), descent) if use_nesterov else velocity
    return [b.ADD(weights, step), velocity]


@_applies("Adam", "use_nesterov")
def _adam(b: Builder, *inputs: Value, use_nesterov: bool) -> list[Value]:
    weights, mean, power, beta1_power, beta2_power, rate, beta1, beta2, epsilon, gradient = inputs
    rate = b.DIV(b.MUL(rate, b.SQRT(b.SUB(1, beta2_power))), b.SUB(1, beta1_power))
    mean = _decayed(b, mean, gradient, beta1)
    power = _decayed(b, power, b.SQUARE(gradient), beta2)
    direction = _decayed(b, mean, gradient, beta1) if use_nesterov else mean
    return [_stepped(b, weights, direction, rate, b.ADD(b.SQRT(power), epsilon)), mean, power]


@_applies("AdamWithAmsgrad")
def _amsgrad(b: Builder, *inputs: Value) -> list[Value]:
    weights, mean, power, peak, beta1_power, beta2_power, rate, beta1, beta2, *rest = inputs
    epsilon, gradient = rest
    rate = b.DIV(b.MUL(rate, b.SQRT(b.SUB(1, beta2_power))), b.SUB(1, beta1_power))
    mean = _decayed(b, mean, gradient, beta1)
    power = _decayed(b, power, b.SQUARE(gradient), beta2)
    peak = b.MAXIMUM(peak, power)
    return [_stepped(b, weights, mean, rate, b.ADD(b.SQRT(peak), epsilon)), mean, power, peak]


@_applies("AdaMax")
def _adamax(b: Builder, *inputs: Value) -> list[Value]:
    weights, mean, peak, beta1_power, rate, beta1, beta2, epsilon, gradient = inputs
    mean = _decayed(b, mean, gradient, beta1)
    peak = b.MAXIMUM(b.MUL(peak, beta2), b.ABS(gradient))
    rate = b.DIV(rate, b.SUB(1, beta1_power))
    return [_stepped(b, weights, mean, rate, b.ADD(peak, epsilon)), mean, peak]


@_applies("AdagradV2", "update_slots", indices_at=5)
def _adagrad(b: Builder, *inputs: Value, update_slots: bool) -> list[Value]:
    weights, total, rate, epsilon, gradient = inputs
    total = b.ADD(total, b.SQUARE(gradient)) if update_slots else total
    return [_stepped(b, weights, gradient, rate, b.ADD(b.SQRT(total), epsilon)), total]


@_applies("Adagrad", "update_slots", indices_at=4)
def _plain_adagrad(b: Builder, *inputs: Value, update_slots: bool) -> Sequence[Value]:
    *others, gradient = inputs
    return _adagrad(b, *others, b.const(0, gradient.dtype), gradient, update_slots=update_slots)


@_applies("Adadelta", indices_at=7)
def _adadelta(b: Builder, *inputs: Value) -> list[Value]:
    weights, power, step_power, rate, rho, epsilon, gradient = inputs
    power = _decayed(b, power, b.SQUARE(gradient), rho)
    step = b.MUL(b.SQRT(b.DIV(b.ADD(step_power, epsilon), b.ADD(power, epsilon))), gradient)
    return [b.SUB(weights, b.MUL(step, rate)), power, _decayed(b, step_power, b.SQUARE(step), rho)]


@_applies("RMSProp", indices_at=8)
def _rms_prop(b: Builder, *inputs: Value) -> list[Value]:
    weights, power, velocity, rate, rho, momentum, epsilon, gradient = inputs
    power = _decayed(b, power, b.SQUARE(gradient), rho)
    step = b.DIV(b.MUL(gradient, rate), b.SQRT(b.ADD(power, epsilon)))
    velocity = b.ADD(b.MUL(velocity, momentum), step)
    return [b.SUB(weights, velocity), power, velocity]


@_applies("CenteredRMSProp", indices_at=9)
def _centered_rms_prop(b: Builder, *inputs: Value) -> list[Value]:
    weights, mean, power, velocity, rate, rho, momentum, epsilon, gradient = inputs
    mean = _decayed(b, mean, gradient, rho)
    epsilon = b.SUB(epsilon, b.SQUARE(mean))
    weights, *slots = _rms_prop(b, weights, power, velocity, rate, rho, momentum, epsilon, gradient)
    return [weights, mean, *slots]


@_applies("Ftrl", indices_at=4)
def _ftrl(b: Builder, *inputs: Value) -> list[Value]:
    weights, total, linear, gradient, rate, l1, l2, exponent = inputs
    grown = b.ADD(total, b.SQUARE(gradient))
    before, after = (b.DIV(b.POW(each, b.NEG(exponent)), rate) for each in (total, grown))
    linear = b.ADD(linear, b.SUB(gradient, b.MUL(b.SUB(after, before), weights)))
    excess = b.SUB(clip(b, linear, b.NEG(l1), l1), linear)
    return [b.DIV(excess, b.ADD(after, b.MUL(l2, 2))), grown, linear]
