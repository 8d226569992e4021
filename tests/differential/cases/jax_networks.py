"""jax.nn, and Flax's layers with their weights as constants."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from tests.differential.jax_judge import jax_case, jax_cases, with_formulas


@jax_cases(
    "jax.nn",
    "relu relu6 sigmoid softplus soft_sign silu log_sigmoid leaky_relu hard_sigmoid hard_swish "
    "hard_tanh elu celu selu squareplus sparse_plus mish",
)
def activation(d, function):
    return function(d.floats(d.shape(), -8, 8, special=(0, -40, 40)))


@jax_case
def gelu(d):
    return jax.nn.gelu(d.floats(d.shape(), -6, 6), d.chance())


@jax_cases("jax.nn", "softmax log_softmax logsumexp standardize")
def normalizing(d, function):
    shape = d.shape((1, 4), 2)
    mask = d.bools(shape).at[..., 0].set(True) if d.chance(0.3) else None
    axis = -1 if mask is not None or d.chance() else d.axis(len(shape))
    d.may_be_unstable = True
    return function(d.floats(shape, -9, 9), axis=axis, where=mask)


@jax_case
def one_hot(d):
    return jax.nn.one_hot(d.ints(d.shape((0, 2)), -1, 5), 5, axis=d.choice(-1, 0))


@jax_case
def dot_product_attention(d):
    batch, length, groups = d.integer(1, 2), d.integer(5, 7), d.integer(1, 2)
    operands = [d.floats([batch, length, n, 8], dynamic=[0, 1]) for n in (4, groups, groups)]
    window = d.choice(None, (2, 1))
    return jax.nn.dot_product_attention(*operands, is_causal=d.chance(), local_window_size=window)


def _applied(d, forward, *inputs):
    """`forward` is the body of a compact module."""

    class Model(nn.Module):
        @nn.compact
        def __call__(self, *inputs):
            return forward(*inputs)

    def drawn(path, leaf):
        values = d.rng.uniform(-0.6, 0.6, leaf.shape)
        return np.asarray(values + (path[-1].key in ("var", "scale")), leaf.dtype)

    d.may_be_unstable = True
    shapes = jax.eval_shape(Model().init, jax.random.key(0), *inputs)
    return Model().apply(jax.tree.map_with_path(drawn, shapes), *inputs)


def _encoder(x):
    x += nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x), mask=nn.make_causal_mask(x[..., 0]))
    return x + nn.Dense(8)(nn.gelu(nn.Dense(12)(nn.RMSNorm()(x))))


@with_formulas(
    flax_mlp=lambda x: nn.softmax(nn.Dense(3)(nn.PReLU()(nn.DenseGeneral((2, 5))(x)))),
    flax_encoder=_encoder,
    flax_layer_norm=lambda x: nn.LayerNorm(use_fast_variance=False)(nn.LayerNorm()(x) + x),
    flax_lstm=lambda x: nn.RNN(nn.OptimizedLSTMCell(5), return_carry=True)(x),
    flax_gru=lambda x: nn.Bidirectional(nn.RNN(nn.GRUCell(3)), nn.RNN(nn.MGUCell(3)))(x),
    flax_causal_conv=lambda x: nn.avg_pool(nn.Conv(4, 3, padding="CAUSAL")(nn.glu(x)), (2,)),
    flax_embedding=lambda x: nn.Embed(9, 4)(x.argmax(-1)).mean(1),
)
def flax_on_sequences(d, formula):
    x = d.floats([d.integer(1, 3), d.integer(4, 7), 8], constant=False, dynamic=[0, 1])
    return _applied(d, formula, x)


def _mobile_block(x):
    y = nn.relu6(nn.BatchNorm(True)(nn.Conv(8, (1, 1), use_bias=False)(x)))
    y = nn.hard_swish(nn.Conv(8, (3, 3), feature_group_count=8)(y))
    return x + nn.Conv(4, (1, 1))(y * nn.sigmoid(nn.Dense(8)(y.mean((1, 2), keepdims=True))))


@with_formulas(
    flax_mobile_block=_mobile_block,
    flax_pools=lambda x: [
        nn.max_pool(nn.relu(nn.Conv(3, (3, 3), 2)(x)), (3, 3), (2, 2), "SAME"),
        nn.avg_pool(x, (2, 2), (2, 2)),
        nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=False),
    ],
    flax_image_norms=lambda x: nn.silu(nn.GroupNorm(2)(x)) + nn.InstanceNorm()(x),
    flax_upsampling=lambda x: nn.relu(nn.ConvTranspose(3, (4, 4), (2, 2))(x)),
    flax_paddings=lambda x: [nn.Conv(2, (3, 3), padding=how)(x) for how in ("CIRCULAR", "REFLECT")],
    flax_local_conv=lambda x: nn.ConvLocal(2, (2, 2))(x),
    flax_conv_lstm=lambda x: nn.RNN(nn.ConvLSTMCell(2, (3,)))(x),
    flax_weight_norm=lambda x: nn.WeightNorm(nn.Dense(3))(jnp.reshape(x, (x.shape[0], -1))),
)
def flax_on_images(d, formula):
    x = d.floats([d.integer(1, 3), *d.shape(2, 5, 8), 4], constant=False, dynamic=[0, 1, 2])
    return _applied(d, formula, x)
