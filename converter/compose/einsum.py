"""Einsum, as one matrix product between as few transposes and reshapes as possible."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from converter.compose.matmul import dense, is_weights, matmul
from converter.errors import ConverterError
from converter.ir import Value
from converter.rewrite.builder import Builder, Size

Labels = Sequence[str]


class _Term(NamedTuple):
    """A tensor with a label for each axis."""

    value: Value
    labels: Labels

    def sizes(self, b: Builder, labels: Labels) -> list[Size]:
        return [b.dim(self.value, self.labels.index(label)) for label in labels]

    def ordered(self, b: Builder, labels: Labels) -> Value:
        return b.transpose(self.value, [self.labels.index(label) for label in labels])

    def grouped(self, b: Builder, *groups: Labels) -> Value:
        """The tensor with one axis for each group of labels."""
        ordered = self.ordered(b, [label for group in groups for label in group])
        if all(len(group) == 1 for group in groups):
            return ordered
        return b.reshape(ordered, [b.product(self.sizes(b, group)) for group in groups])


def einsum(b: Builder, *operands: Value, equation: str) -> Value:
    terms, output = _parse(equation, operands)
    terms = [_take_diagonals(b, term) for term in terms]
    if len(terms) == 1:
        result = _sum_except(b, terms[0], output)
    else:
        left = _sum_except(b, terms[0], [*output, *terms[1].labels])
        right = _sum_except(b, terms[1], [*output, *terms[0].labels])
        result = _contract(b, left, right, output)
    return _place_diagonals(b, result, output)


def _parse(equation: str, operands: Sequence[Value]) -> tuple[list[_Term], Labels]:
    """The axes of an ellipsis are labelled by their distance from its end, as they broadcast."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    subscripts = [re.findall(r"\.\.\.|.", part) for part in inputs.split(",")]
    if not arrow or len(subscripts) != len(operands) or len(operands) > 2:
        raise ConverterError(f"the equation {equation} does not fit {len(operands)} operands")

    def expand(labels: Labels, count: int) -> Labels:
        unnamed = [f".{distance}" for distance in range(count, 0, -1)]
        return [each for label in labels for each in (unnamed if label == "..." else [label])]

    terms = [
        _Term(value, expand(labels, value.rank - len(labels) + 1))
        for value, labels in zip(operands, subscripts, strict=True)
    ]
    present = {label for term in terms for label in term.labels}
    result = expand(re.findall(r"\.\.\.|.", output), sum(len(label) > 1 for label in present))
    if any(len(term.labels) != term.value.rank for term in terms) or set(result) - present:
        raise ConverterError(f"the equation {equation} does not fit the ranks of its operands")
    return terms, result


def _take_diagonals(b: Builder, term: _Term) -> _Term:
    for label in dict.fromkeys(term.labels):
        while term.labels.count(label) > 1:
            first, second, *_ = (axis for axis, each in enumerate(term.labels) if each == label)
            rest = [axis for axis in range(len(term.labels)) if axis not in (first, second)]
            square = b.transpose(term.value, [*rest, first, second])
            *outer, size, _ = b.dims(square)
            flat = b.reshape(square, [*outer, b.product([size, size])])
            diagonal = b.GATHER(flat, b.MUL(b.iota(size), b.ADD(size, 1)), axis=len(rest))
            term = _Term(diagonal, [*(term.labels[axis] for axis in rest), label])
    return term


def _place_diagonals(b: Builder, term: _Term, output: Labels) -> Value:
    """Order the axes. A label that the output repeats, as gradients do, makes a diagonal."""
    result = term.ordered(b, list(dict.fromkeys(output)))
    for axis, label in enumerate(output):
        if (first := output.index(label)) < axis:
            result = b.expand(result, axis)
            steps = b.iota(b.dim(result, first))
            rows, columns = (
                b.reshape(steps, [-1] + [1] * (result.rank - 1 - at)) for at in (first, axis)
            )
            result = b.where(b.EQUAL(rows, columns), result, 0)
    return result


def _sum_except(b: Builder, term: _Term, kept: Labels) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    if not axes:
        return term
    return _Term(b.SUM(term.value, axes), [label for label in term.labels if label in kept])


def _contract(b: Builder, left: _Term, right: _Term, output: Labels) -> _Term:
    output = list(dict.fromkeys(output))
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in output if label in shared]
    if len(batch) == len(shared):
        return _Term(b.MUL(*(_aligned(b, term, output) for term in (left, right))), output)
    if not batch and (is_weights(left.value) or is_weights(right.value)):
        x, weights = (left, right) if is_weights(right.value) else (right, left)
        return _apply_weights(b, x, weights, output)
    free = [label for label in output if label not in shared]
    if free and free[0] in right.labels and free[-1] in left.labels:
        left, right = right, left
    return _multiply(b, left, right, batch, output)


def _aligned(b: Builder, term: _Term, labels: Labels) -> Value:
    """The tensor with an axis for each label, of size 1 where it lacks the label."""
    return term.grouped(b, *([label] if label in term.labels else [] for label in labels))


def _apply_weights(b: Builder, x: _Term, weights: _Term, output: Labels) -> _Term:
    """The weights take whatever order spares `x` and the result a transpose."""
    summed = [label for label in x.labels if label in weights.labels]
    rows = [label for label in x.labels if label not in summed]
    columns = [label for label in output if label in weights.labels]
    result = dense(b, x.grouped(b, *zip(rows), summed), weights.grouped(b, columns, summed))
    if len(columns) != 1:
        result = b.reshape(result, [*x.sizes(b, rows), *weights.sizes(b, columns)])
    return _Term(result, [*rows, *columns])


def _multiply(b: Builder, left: _Term, right: _Term, batch: Labels, output: Labels) -> _Term:
    summed = [label for label in left.labels if label in right.labels and label not in batch]
    rows = [label for label in output if label not in right.labels]
    columns = [label for label in output if label not in left.labels]
    # Each operand keeps its last axis last, which is no transpose at all, or a cheap one.
    flip_x, flip_y = left.labels[-1] in rows, right.labels[-1] in summed
    x = left.grouped(b, *zip(batch), *((summed, rows) if flip_x else (rows, summed)))
    y = right.grouped(b, *zip(batch), *((columns, summed) if flip_y else (summed, columns)))
    result = matmul(b, x, y, flip_x, flip_y)
    if len(rows) != 1 or len(columns) != 1:
        sizes = [*b.dims(result)[:-2], *left.sizes(b, rows), *right.sizes(b, columns)]
        result = b.reshape(result, sizes)
    return _Term(result, [*batch, *rows, *columns])
