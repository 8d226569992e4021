"""Random ops. Stateless ones give TensorFlow's numbers, and the rest its distributions."""

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

# Enough for a share of the draws to be within 0.03 of its expectation, by six standard deviations.
COUNT = 20_000


def _seeds(d):
    return d.choice({}, {"seed": d.integer(1, 99), "seed2": d.integer(0, 99)})


def _distribution(d, x, edges):
    """The share of the draws that is at most each edge."""
    d.tolerance, d.floor = 0.02, 1.5
    is_below = tf.cast(tf.reshape(x, [-1, 1]), tf.float32) <= edges
    return tf.reduce_mean(tf.cast(is_below, tf.float32), 0)


@cases("RandomUniform RandomStandardNormal TruncatedNormal")
def floats(d, op):
    dtype = d.dtype("float32 float16 float64")
    x = call(op, d.parameter([COUNT // 2, 2], d.dtype("int32 int64")), dtype=dtype, **_seeds(d))
    return [_distribution(d, x, np.linspace(-2.5, 2.5, 21, dtype=np.float32)), tf.shape(x)]


@case
def truncated_normal_has_no_tails(d):
    return tf.reduce_max(tf.abs(tf.random.truncated_normal([COUNT]))) <= 2


@case
def two_draws_differ(d):
    return tf.reduce_all(tf.equal(tf.random.uniform([99]), tf.random.uniform([99])))


@case
def random_integers(d):
    dtype, scale = d.dtype("int32 int64"), d.choice(1, 10**8)
    bounds = (d.parameter(bound * scale, dtype) for bound in (-3, 4))
    x = call("RandomUniformInt", [COUNT], *bounds, **_seeds(d))
    return [
        _distribution(d, x, np.arange(-4.0, 5, dtype=np.float32) * scale),
        tf.reduce_mean(x % 2 * 4) > 0,
    ]


@case
def shuffle(d):
    x = call("RandomShuffle", tf.range(d.parameter(COUNT)), **_seeds(d))
    return [tf.sort(x), _distribution(d, x[: COUNT // 2], [COUNT / 4, COUNT / 2])]


@case
def multinomial(d):
    logits, dtype = d.floats([2, 4], special=[0]), d.dtype("int64 int32")
    x = call("Multinomial", logits, d.parameter(COUNT), output_dtype=dtype, **_seeds(d))
    return [_distribution(d, x[1], [0.0, 1, 2, 3]), x[:, 0] * 0]


def _keys(d):
    """Both ways to seed an op: the suffix of its name, with the operands."""
    seed = d.ints([2], -(2**31), 2**31 - 1, d.dtype("int32 int64"), dynamic=False)
    keyed = [*raw.StatelessRandomGetKeyCounter(seed=seed), raw.StatelessRandomGetAlg()]
    return [("", [seed]), ("V2", d.choice(keyed, [*keyed[:2], 3]))]


@cases("StatelessRandomUniform StatelessRandomNormal StatelessRandomUniformFullInt")
def stateless(d, op):
    dtype = d.dtype("int32 int64 uint32 uint64" if op.endswith("Int") else "float32 float16")
    d.tolerance = 0 if op.endswith("Uniform") else 1e-3
    shape = d.parameter(d.shape((0, 3), empty=0.05))
    return [call(op + form, shape, *key, dtype=dtype) for form, key in _keys(d)]


@case
def stateless_integers(d):
    dtype = d.dtype("int32 int64")
    reach = d.choice(9, np.iinfo(dtype).max // 2)
    bounds, shape = (d.ints([], -reach, 0, dtype), d.ints([], 1, reach, dtype)), d.shape((0, 3))
    return [
        call(f"StatelessRandomUniformInt{form}", shape, *key, *bounds) for form, key in _keys(d)
    ]


@case
def counter_that_carries(d):
    key, _, algorithm = raw.StatelessRandomGetKeyCounterAlg(seed=d.ints([2], dynamic=False))
    counter = d.parameter([2**64 - 2, 5], "uint64")
    return call("StatelessRandomUniformV2", [19], key, counter, algorithm)


@case
def generator(d):
    d.calls = 3
    source = tf.random.Generator.from_state([d.choice(7, -300), 5, d.integer(0, 99)], "philox")
    return tf.function(lambda: [source.normal([3]), source.uniform([2, 3], 0, 9, tf.int32)])()


@case
def stateless_doubles(d):
    d.refusal = "numbers cannot be reproduced"
    return tf.random.stateless_uniform([3], [1, 2], dtype=tf.float64)


_SEEDED = {
    "uniform": lambda: tf.random.uniform([3], seed=1),
    "normal": lambda: tf.random.normal([3], seed=1),
    "integers": lambda: tf.cast(tf.random.uniform([3], 0, 2**20, tf.int32, seed=1), tf.float32),
    "classes": lambda: tf.cast(tf.random.categorical([[0.0] * 999], 3, seed=1)[0], tf.float32),
}


@cases("seeded_loop seeded_unrolled_loop")
def seeded_steps(d, name):
    """No step repeats another, although LiteRT prepares each step of a growing loop anew."""
    d.options = {"rnn": "unroll"} if "unrolled" in name else {}

    def distinct_rows(draw):
        _, rows = tf.while_loop(
            lambda step, _: step < 3,
            lambda step, rows: [step + 1, tf.concat([rows, [draw()]], 0)],
            [0, tf.zeros([0, 3])],
            [tf.TensorShape([]), tf.TensorShape([None, 3])],
        )
        return tf.reduce_all(tf.equal(rows[:, None], rows), 2)

    return [tf.function(distinct_rows)(draw) for draw in _SEEDED.values()]


@case
def seeded_branch(d):
    """LiteRT prepares a branch on each call. These are TensorFlow's very numbers."""
    # The judge keeps the order of the calls only for a model with a variable.
    tf.Variable(0)
    d.calls, is_taken = 3, d.tensor(True, constant=False)
    draws = (_SEEDED[name] for name in ("uniform", "normal", "classes"))
    return [tf.cond(is_taken, draw, lambda: tf.zeros([3])) for draw in draws]


@case
def seeded_classes_of_any_batch(d):
    logits = d.floats([2, 4], special=[-np.inf], constant=False, dynamic=True)
    drawn = tf.random.categorical(tf.pad(logits, [(0, 0), (1, 0)]), COUNT, seed=3)
    return _distribution(d, drawn[-1], [0.0, 1, 2, 3, 4])


@case
def stateless_truncated_normal(d):
    shape = d.parameter(d.shape((0, 3), high=9))
    return [call(f"StatelessTruncatedNormal{form}", shape, *key) for form, key in _keys(d)]


@case
def stateless_classes(d):
    logits, seed = d.floats([1, 9], special=[-np.inf]), d.ints([2], dynamic=False)
    return tf.random.stateless_categorical(tf.pad(logits, [(0, 0), (0, 1)]), d.parameter(50), seed)
