"""Linear algebra, jax.scipy, jax.random and jax.image."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import random
from jax.scipy import linalg, ndimage, signal, stats

from tests.differential.jax_judge import jax_case, jax_cases, with_formulas

SPECIAL = "jax.scipy.special"


@jax_cases(SPECIAL, "erf erfc expit ndtr log_ndtr i0e i1e i1 logsumexp log_softmax sici fresnel")
def special_function(d, function):
    return function(d.floats(d.shape((1, 3)), -4, 4))


@jax_cases(SPECIAL, "erfinv logit ndtri entr gammaln digamma gamma exp1 spence")
def special_function_of_fractions(d, function):
    return function(d.floats(d.shape((1, 3)), 0.02, 0.98))


@jax_cases(SPECIAL, "xlogy xlog1py betaln gammainc gammaincc zeta rel_entr poch")
def special_function_of_two(d, function):
    shape, d.tolerance = d.shape((1, 2)), 5e-4
    return function(d.floats(shape, 1.1, 6), d.floats(shape, 0.1, 6))


@with_formulas(
    densities=lambda x, y: (stats.norm.logpdf(x, y), stats.t.pdf(x, 3), stats.beta.cdf(x, 2, y)),
    ranks=lambda x, y: (stats.rankdata(x), stats.mode(jnp.round(x * 3), 0), stats.sem(x)),
    convolve2d=lambda x, y: (signal.convolve2d(x, y[:2, :3], "same"), signal.fftconvolve(x, y)),
    cosine_transform=lambda x, y: (jax.scipy.fft.dct(x, norm="ortho"), jax.scipy.fft.idctn(y)),
    short_time_transform=lambda x, y: signal.stft(x.ravel(), nperseg=4)[2],
    map_coordinates=lambda x, y: ndimage.map_coordinates(x, [y * 4, x * 3], 1, "reflect"),
    polygamma=lambda x, y: jax.scipy.special.polygamma(2, x),
    toeplitz=lambda x, y: (linalg.toeplitz(x[0], y[0]), linalg.block_diag(x, y)),
)
def of_tables(d, formula):
    shape, d.tolerance = d.shape(2, 3, 6), 5e-4
    return formula(d.floats(shape, 0.05, 0.95), d.floats(shape, 0.05, 0.95))


def _symmetric(x):
    return x @ x.mT.conj()


def _from_eigenvectors(x):
    values, vectors = jnp.linalg.eigh(_symmetric(x))
    return values, vectors * jnp.sqrt(values)[..., None, :] @ vectors.mT.conj()


def _from_singular_vectors(x):
    left, values, right = jnp.linalg.svd(x, full_matrices=False)
    return values, left @ right


@with_formulas(
    inverse=lambda x, y: (jnp.linalg.inv(x), jnp.linalg.solve(x, y)),
    determinant=lambda x, y: (jnp.linalg.det(x), jnp.linalg.slogdet(x)),
    cholesky=lambda x, y: linalg.cho_solve(linalg.cho_factor(_symmetric(x)), y),
    triangular=lambda x, y: [linalg.solve_triangular(x, y, t, lower=t == 0) for t in (0, 1)],
    lu=lambda x, y: linalg.lu(y),
    qr=lambda x, y: (jnp.linalg.qr(y), jnp.linalg.qr(y, "complete")[1]),
    eigh=lambda x, y: _from_eigenvectors(x),
    svd=lambda x, y: (_from_singular_vectors(y), jnp.linalg.norm(y, 2, (-2, -1))),
    pseudo_inverse=lambda x, y: (jnp.linalg.pinv(x), jnp.linalg.matrix_rank(y)),
    matrix_functions=lambda x, y: (linalg.expm(x / 4), jnp.linalg.matrix_power(x, 3)),
    tridiagonal=lambda x, y: jax.lax.linalg.tridiagonal_solve(
        y[..., 0].at[..., 0].set(0), y[..., 0] + 9, y[..., -1].at[..., -1].set(0), y
    ),
)
def of_matrices(d, formula):
    """The square one is far from singular."""
    batch, size, d.tolerance = d.shape((0, 1)), d.integer(2, 5), 1e-3
    hidden, d.may_be_unstable = range(len(batch)), True
    square = d.floats([*batch, size, size], -1, 1, dynamic=hidden) + 4 * jnp.eye(size)
    return formula(square, d.floats([*batch, size, d.integer(1, 5)], dynamic=hidden))


@jax_case
def solvers(d):
    x, y, d.tolerance = d.floats([4, 4], -1, 1) + 4 * jnp.eye(4), d.floats([4]), 1e-3
    return jax.scipy.sparse.linalg.cg(_symmetric(x), y)[0], jnp.linalg.lstsq(x, y)[0]


def _key(d):
    return random.key(d.ints([], 0, 99, constant=False))


@jax_cases(
    "jax.random", "uniform normal bits exponential gumbel laplace logistic rademacher bernoulli"
)
def plain_distribution(d, function):
    return function(_key(d), shape=d.floats(d.shape((0, 3))).shape)


@with_formulas(
    split_keys=lambda key, x: random.key_data(random.split(random.fold_in(key, 3), 3)),
    randint=lambda key, x: random.randint(key, x.shape, -3, 1000),
    categorical=lambda key, x: random.categorical(key, x),
    permutation=lambda key, x: (random.permutation(key, x), random.choice(key, x, (3,))),
    truncated_normal=lambda key, x: random.truncated_normal(key, -1, x),
    gamma=lambda key, x: random.gamma(key, x),
    poisson=lambda key, x: random.poisson(key, x * 9),
    narrow_bits=lambda key, x: [random.bits(key, x.shape, dtype) for dtype in ("uint8", "uint16")],
    half_uniform=lambda key, x: [
        random.uniform(key, x.shape, dtype).astype(x.dtype) for dtype in ("float16", "bfloat16")
    ],
    fixed_key=lambda key, x: x * random.normal(random.key(0), x.shape),
)
def random_numbers(d, formula):
    return formula(_key(d), d.floats(d.shape((1, 2), 2), 0.3, 2))


@jax_case
def resize(d):
    x = d.floats([d.integer(1, 2), *d.shape(2, 2, 6), 3], dynamic=[0])
    sizes = [d.choice(size * 2, d.integer(1, 9)) for size in x.shape[1:3]]
    method = d.choice("bilinear", "nearest", "bicubic", "lanczos3")
    return jax.image.resize(x, (x.shape[0], *sizes, 3), method, antialias=d.chance())


@jax_case
def scale_and_translate(d):
    x, scale, shift = d.floats([5, 6, 2]), d.floats([2], 0.5, 2), d.floats([2])
    return jax.image.scale_and_translate(x, (4, 7, 2), np.arange(2), scale, shift, "linear")
