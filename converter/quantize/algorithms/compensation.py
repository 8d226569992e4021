"""Rounding weights so that their errors cancel on the inputs that a layer really gets.

Columns are rounded one at a time, and each first takes up what the earlier ones lost, as far as
their inputs are correlated. This is GPTQ, in the form that needs one Cholesky factor.
"""

from __future__ import annotations

import numpy as np

from converter.ir import Array
from converter.ir.types import F32, I8

# Columns that are updated by one matrix product, and rows that are worked on together.
_PANEL = 32
_MOST_ROWS = 4096


def damped(covariance: Array, mean: Array, rows: int) -> Array:
    """The second moments. The fewer rows there were, the less their correlations are believed."""
    variances = np.diag(covariance).clip(min=0)
    doubt = np.clip(0.5 * len(mean) / rows, 0.02, 4)
    moments = covariance + np.outer(mean, mean)
    floor = 0.05 * np.median(variances) + 1e-4 * np.diag(moments) + 1e-6 * variances.mean()
    moments[np.diag_indices_from(moments)] += doubt * variances + floor + 1e-30
    return np.asarray(moments)


def compensated(matrix: Array, steps: Array, blocks: Array, moments: Array, bits: int) -> Array:
    """The integers for `matrix`, whose element (r, c) has the step `steps[r, blocks[c]]`."""
    rising = np.argsort(np.diag(moments), kind="stable")
    factor = np.linalg.cholesky(moments[rising][:, rising])
    # Row k: how much of each earlier column's error the k-th takes up. Important ones go first.
    shares = np.ascontiguousarray((factor / np.diag(factor)).T[::-1, ::-1], F32)
    order, result = rising[::-1], np.empty(matrix.shape, I8)
    for start in range(0, len(matrix), _MOST_ROWS):
        part = slice(start, start + _MOST_ROWS)
        columns = _in_order(
            matrix[part].T[order], steps[part].T.copy(), blocks[order], shares, bits
        )
        result[part] = columns[np.argsort(order)].T
    return result


def _in_order(errors: Array, steps: Array, blocks: Array, shares: Array, bits: int) -> Array:
    """`errors` starts as the weights, with a row for each column."""
    top = 2 ** (bits - 1) - 1
    # Integer kernels count on int8 weights being symmetric.
    bottom = -top if bits == 8 else -top - 1
    result = np.empty(errors.shape, I8)
    for start in range(0, len(errors), _PANEL):
        panel = slice(start, start + _PANEL)
        targets = errors[panel] + shares[panel, :start] @ errors[:start]
        for k, (target, step) in enumerate(zip(targets, steps[blocks[panel]], strict=True), start):
            target += shares[k, start:k] @ errors[start:k]
            target /= step
            np.minimum(np.maximum(np.rint(target, out=target), bottom, out=target), top, out=target)
            result[k] = target
            target *= step
            errors[k] -= target
    return result
