"""Activation functions and their gradients."""

from __future__ import annotations

from converter.compose.elementwise import clip
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import Value
from converter.rewrite.builder import Builder

_SELU_SCALE = 1.0507009873554805
_SELU_SCALE_ALPHA = 1.7580993408473768


lowers_to("ELU", "Elu")
lowers_to("LEAKY_RELU", "LeakyRelu", alpha="alpha")
lowers_to("LOG_SOFTMAX", "LogSoftmax")
lowers_to("RELU", "Relu")
lowers_to("RELU6", "Relu6")


@lowers("Selu")
def selu(b: Builder, x: Value) -> Value:
    negative = b.MUL(b.ELU(b.MINIMUM(x, 0)), _SELU_SCALE_ALPHA)
    return b.ADD(b.MUL(b.RELU(x), _SELU_SCALE), negative)


@lowers("Softplus")
def softplus(b: Builder, x: Value) -> Value:
    """Written so that the exponential cannot overflow."""
    small = b.EXP(b.NEG(b.ABS(x)))
    # These bounds restore what adding 1 rounds away, which is everything for a very negative x.
    excess = clip(b, b.LOG(b.ADD(small, 1)), b.SUB(small, b.MUL(b.SQUARE(small), 0.5)), small)
    return b.ADD(b.RELU(x), excess)


@lowers("Softsign")
def softsign(b: Builder, x: Value) -> Value:
    return b.DIV(x, b.ADD(b.ABS(x), 1))


@lowers("Softmax")
def softmax(b: Builder, x: Value) -> Value:
    return b.SOFTMAX(x, beta=1.0)


@lowers("ReluGrad")
def relu_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.where(b.GREATER(x, 0), dy, 0)


@lowers("Relu6Grad")
def relu6_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.where(b.LOGICAL_AND(b.GREATER(x, 0), b.LESS(x, 6)), dy, 0)


@lowers("LeakyReluGrad")
def leaky_relu_grad(b: Builder, dy: Value, x: Value, *, alpha: float) -> Value:
    return b.where(b.GREATER(x, 0), dy, b.MUL(dy, alpha))


@lowers("EluGrad")
def elu_grad(b: Builder, dy: Value, y: Value) -> Value:
    return b.MUL(dy, b.ADD(b.MINIMUM(y, 0), 1))


@lowers("SeluGrad")
def selu_grad(b: Builder, dy: Value, y: Value) -> Value:
    return b.MUL(dy, b.where(b.LESS(y, 0), b.ADD(y, _SELU_SCALE_ALPHA), _SELU_SCALE))


@lowers("SoftplusGrad")
def softplus_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.MUL(dy, b.LOGISTIC(x))


@lowers("SoftsignGrad")
def softsign_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.DIV(dy, b.SQUARE(b.ADD(b.ABS(x), 1)))
