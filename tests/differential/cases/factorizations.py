"""Factorizations. Vectors are compared through products in which their signs cancel."""

import numpy as np

from tests.differential.cases.layers_numeric import well_conditioned
from tests.differential.draw import call, case, tf


def _of_rank(d, shape, rank, **how):
    """Matrices whose singular values are well apart from 0, or else 0."""
    d.may_grow = False

    def sample():
        u, values, v = np.linalg.svd(d.rng.normal(size=shape), full_matrices=False)
        return (u * ((values + 1) * (np.arange(values.shape[-1]) < rank))[..., None, :]) @ v

    return d.tensor(sample, "float32", **how)


def _shape(d):
    return [*d.shape((0, 2), high=2), *d.shape(2, high=6)]


def _gram(x):
    return tf.matmul(x, x, transpose_a=True)


@case
def singular_values(d):
    shape, scale, d.floor = _shape(d), d.choice(1, 1e25, 1e-25), 1
    x = _of_rank(d, shape, d.integer(0, 6)) * scale
    values, u, v = tf.linalg.svd(x, full_matrices=d.chance())
    count, values = min(shape[-2:]), values / scale
    again = tf.matmul(u[..., :count] * values[..., None, :], v[..., :count], transpose_b=True)
    return [values, again, _gram(u), _gram(v), tf.linalg.svd(x, compute_uv=False) / scale]


@case
def pseudo_inverse(d):
    return tf.linalg.pinv(_of_rank(d, _shape(d), d.integer(1, 6)))


@case
def pseudo_inverse_of_doubles(d):
    x = tf.cast(_of_rank(d, [5, 2], 2), tf.float64)
    return tf.linalg.pinv(tf.concat([x, x / 3], 1))


@case
def symmetric_eigen(d):
    size, d.floor = d.integer(1, 7), 1
    values, vectors = tf.linalg.eigh(d.floats([*d.shape((0, 2)), size, size]))
    again = tf.matmul(vectors * values[..., None, :], vectors, transpose_b=True)
    return [values, again, _gram(vectors)]


@case
def eigenvalues(d):
    size, scale, d.floor = d.choice(d.integer(1, 7), 20), d.choice(1, 1e25, 1e-25), 1
    shape = [*d.shape((0, 2)), size, size]
    x = d.floats(shape) if d.chance() else _gram(_of_rank(d, shape, d.integer(0, 3))) / size
    return tf.linalg.eigvalsh(x * scale) / scale


@case
def eigenvalues_far_apart(d):
    sizes = np.float32([1e-20, 1e-10, 1])
    x = tf.linalg.diag(d.floats([2, 3], 1, 2) * sizes)
    return [tf.linalg.eigvalsh(x) / sizes, tf.linalg.eigvalsh(-x) / sizes[::-1]]


@case
def qr(d):
    return list(tf.linalg.qr(_of_rank(d, _shape(d), 6), full_matrices=d.chance()))


@case
def lu(d):
    x = well_conditioned(d, d.shape((0, 2)), d.integer(1, 7))
    return list(tf.linalg.lu(x, d.dtype("int32 int64")))


@case
def least_squares(d):
    shape, is_fast = _shape(d), d.chance()
    x, right = _of_rank(d, shape, 6), d.floats([*shape[:-1], 2])
    return call("MatrixSolveLs", x, right, d.parameter(d.choice(0.5, 0), "float64"), fast=is_fast)


@case
def least_squares_with_equal_columns(d):
    x = _of_rank(d, [5, 2], 2)
    return tf.linalg.lstsq(tf.concat([x, x], 1), d.floats([5, 2]), fast=False)


@case
def matrix_square_root(d):
    x = well_conditioned(d, d.shape((0, 2)), d.integer(1, 7), shuffled=False)
    return tf.linalg.sqrtm(d.choice(x, _gram(x)) * d.choice(1, 1e6, 1e-6))


@case
def square_root_of_a_singular_matrix(d):
    d.floor = 3
    return tf.linalg.sqrtm(tf.linalg.diag(d.floats([3], 0.01) * [1, 0, 1]))


@case
def tridiagonal_solve(d):
    batch, size = d.shape((0, 2)), d.integer(2, 6)
    diagonals = d.floats([*batch, 3, size], -1, 1) + np.float32([[0], [3], [0]])
    return call("TridiagonalSolve", diagonals, d.floats([*batch, size, 2]))
