"""String ops and hashes, with text as bytes."""

import numpy as np

from tests.differential.draw import call, case, cases, tf

_WORDS = "a A b ab The cat 0 42 _ é É ß İ ΟΔΟΣ Σ ǅ ﬃ \u2c2f 日本 😀 \u0301 \u00a0"
_PIECES = [
    *(word.encode() for word in _WORDS.split(" ")),
    b" ",
    b"  ",
    b"\t",
    b"\n",
    b",",
    b"!",
    b".",
]
# Stray, cut short, too long, a surrogate, too large, and a zero inside.
_BROKEN = [b"\x80", b"\xff", b"\xc3", b"\xe6\x97", b"\xf0\x9f\x98", b"\xc0\xaf", b"\xe0\x80\x80"]
_BROKEN += [b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\0a"]
_PATTERNS = [
    r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']',
    *(r"\s+", r"[^a-z ]", r"[[:punct:]]", r"\d+", r"<br\s*/?>", r"([.!,])", r"\pL+", r"\p{Mn}"),
    *(r"^\s+|\s+$", r"(?i)the|é", r"\b(\w)(\w*)\b", r"(a|ab)(b?)", r"a*", r".", r"(?s).{2,3}?b"),
    *(r"(?m)^(.)", r"[^\x00-\x7f]+", r"(\S+) (\S+)", r"", r"$", r"\Q.\E|(cat)+"),
]


def texts(d, shape, pieces=None, **how):
    """Empty, long, not ASCII and not valid UTF-8."""
    d.options["text_as_bytes"] = True
    pieces = pieces or _PIECES + _BROKEN * d.chance()
    most = d.choice(3, 3, 8, 30, 150)

    def string():
        count = d.rng.integers(most + 1) * (d.rng.random() < 0.9)
        return b"".join(pieces[at] for at in d.rng.integers(len(pieces), size=count))

    return d.tensor(lambda: _filled(shape, string), object, **how)


def among(d, shape, options, **how):
    d.options["text_as_bytes"] = True
    return d.tensor(
        lambda: _filled(shape, lambda: options[d.rng.integers(len(options))]), object, **how
    )


def _filled(shape, string):
    return np.array([string() for _ in np.ndindex(*shape)], object).reshape(shape)


def _dense(sparse):
    return [sparse.indices, sparse.values, sparse.dense_shape]


@cases("StringLower StringUpper")
def change_of_case(d, op):
    return call(op, texts(d, d.shape((0, 2))), d.choice("", "utf-8"))


@case
def strip_and_measure(d):
    x = texts(d, d.shape((0, 3)))
    return [tf.strings.strip(x), tf.strings.length(x, d.choice("BYTE", "UTF8_CHAR"))]


@case
def substring(d):
    shape = d.shape((0, 2))
    x, bounds = texts(d, shape, _PIECES) + "xyz", d.choice([], shape)
    dtype = d.dtype("int32 int64")
    start, count = d.ints(bounds, -3, 2, dtype), d.ints(bounds, -1, 9, dtype)
    return tf.strings.substr(x, start, count, unit=d.choice("BYTE", "UTF8_CHAR"))


def _pattern(d, depth=3):
    """One that people write, or one drawn from the grammar."""
    if depth == 3 and d.chance():
        return d.choice(*_PATTERNS)
    if not depth or d.chance(0.2):
        return d.choice("a", "b", " ", "é", ".", r"\w", r"\s", "[^a]", "[a-c日]", r"\PL")
    first, second = _pattern(d, depth - 1), _pattern(d, depth - 1)
    return d.choice(
        first + second,
        f"{first}|{second}",
        f"({first}){second}",
        f"(?:{first}){d.choice('+', '+?', '{2}', '{1,2}')}",
        f"(?:{first}){d.choice('*', '*?', '?', '??')}(?:{second})",
        d.choice("^", r"\b") + first,
        first + d.choice("$", r"\b"),
    )


@cases("StaticRegexReplace RegexReplace")
def replacement(d, op):
    pattern = _pattern(d)
    has_group = "(" in pattern.replace("(?", "").replace("&(", "")
    rewrite = d.choice("", " ", "é\\\\", r"<\0>", *[r" \1 \0"] * 2 * has_group)
    return call(op, texts(d, d.shape((0, 2))), pattern, rewrite, d.chance(0.8))


@cases("StaticRegexFullMatch RegexFullMatch")
def full_match(d, op):
    pattern = d.choice("{}", "(?s).*(?:{}).*", "(?:{}).*").format(_pattern(d))
    return call(op, texts(d, d.shape((1, 2), high=9)), pattern)


@case
def split_at_any_byte(d):
    return call("StringSplit", texts(d, d.shape(1)), d.choice(" ", "", ", a"), d.chance())


@case
def split_at_separator(d):
    separator = d.choice("", "", " ", ",", "  ", "ab", "é")
    return call("StringSplitV2", texts(d, d.shape(1)), separator, d.choice(-1, -1, 0, 1, 3))


@case
def ragged_words(d):
    split = d.choice(
        tf.strings.split, tf.strings.bytes_split, lambda x: tf.strings.unicode_split(x, "UTF-8")
    )
    words = split(texts(d, d.shape((1, 2))))
    return [
        words.to_tensor(d.choice("", "<pad>")),
        tf.strings.reduce_join(words, -1, separator="|"),
    ]


@case
def string_join(d):
    shape = d.shape((0, 2))
    parts = [texts(d, d.choice(shape, shape, [])) for _ in range(d.integer(1, 3))]
    return [tf.strings.join(parts, d.choice("", ", ")), parts[0] + texts(d, d.broadcastable(shape))]


@case
def join_along_axes(d):
    shape = d.shape((1, 3))
    axes = d.axes(len(shape))
    return call("ReduceJoin", texts(d, shape), np.int32(axes), d.chance(), d.choice("", "--"))


@case
def join_segments(d):
    shape = d.shape((1, 3))
    ids = d.ints(shape[: d.integer(1, len(shape))], 0, 2, d.dtype("int32 int64"))
    return call("UnsortedSegmentJoin", texts(d, shape), ids, d.parameter(4), d.choice("", " "))


@case
def word_runs(d):
    words = tf.strings.split(texts(d, d.shape(1)))
    padding = d.choice(
        {}, {"pad_values": ("<", ">")}, {"pad_values": "#", "padding_width": d.integer(1, 2)}
    )
    widths, keeps_short = d.choice(2, [1, 2], [3, 1], [4]), d.chance()
    runs = tf.strings.ngrams(
        words, widths, d.choice(" ", ""), preserve_short_sequences=keeps_short, **padding
    )
    return [runs.values, runs.row_splits]


@case
def string_comparison(d):
    shape, pieces = d.shape((0, 2), high=6), [b"a", b"\xff"]
    x, y = texts(d, shape, pieces), texts(d, d.broadcastable(shape), pieces)
    return [tf.equal(x, y), tf.not_equal(x, ""), tf.equal(x, "a")]


@case
def distinct_strings(d):
    # Some differ only beyond the bytes that they are first grouped by.
    x = among(
        d,
        d.shape(1, high=12),
        [b"", b"a", b"b", *(b"a" * 70 + end for end in (b"", b"a", b"b", b"c"))],
    )
    return list(tf.unique_with_counts(x))


@case
def sets_of_strings(d):
    rows, words = (
        d.integer(1, 3),
        [b"", b"a", b"a\0b", b"b", b"\xff", b"a" * 7, b"a" * 8, b"a" * 30 + b"b"],
    )
    x, y = (among(d, [rows, d.integer(1, 6)], words) for _ in range(2))
    y = d.choice(y, tf.sparse.from_dense(y))
    result = d.choice(tf.sets.intersection, tf.sets.union, tf.sets.difference)(x, y)
    return [*_dense(result), tf.sets.size(result)]


@case
def moved_strings(d):
    rows, columns = d.shape(2)
    x, y = texts(d, [rows, columns]), texts(d, [rows, columns])
    for _ in range(d.integer(1, 3)):
        x = d.choice(
            lambda x: tf.concat([x, y], 1)[:, 1 : columns + 1],
            lambda x: tf.where(d.bools([rows, columns]), x, d.choice(y, "none")),
            lambda x: tf.gather(x, d.ints([rows], 0, rows - 1) % tf.shape(x)[0]),
            lambda x: tf.reshape(tf.transpose(x), tf.shape(x)),
            lambda x: tf.reverse(tf.stack([x, y]), [0, 2])[1],
            lambda x: tf.pad(x, [[0, 0], [1, 0]], constant_values=d.choice("", "<s>"))[:, :-1],
            lambda x: tf.tile(x[:1], [rows, 1]),
            lambda x: tf.fill(tf.shape(x), x[0, 0]),
            lambda x: tf.unstack(tf.broadcast_to(x, [2, rows, columns]), 2)[1],
            lambda x: tf.tensor_scatter_nd_update(x, [[0, 0]], y[-1:, 0]),
        )(x)
    return [x, tf.boolean_mask(x, tf.strings.length(x) > 2)]


@case
def strings_through_control_flow(d):
    x, count = texts(d, d.shape(1)), d.ints([], 0, 3)

    def grown(x, count):
        return tf.while_loop(lambda at, _: at < count, lambda at, y: (at + 1, y + "-" + x), (0, x))[
            1
        ]

    def chosen(x, count):
        return tf.cond(count > 1, lambda: tf.strings.upper(x), lambda: tf.fill(tf.shape(x), "no"))

    def mapped(x, count):
        return tf.map_fn(lambda line: tf.strings.reduce_join(tf.strings.split(line)[:count]), x)

    return tf.function(d.choice(grown, chosen, mapped), autograph=False)(x, count)


@case
def numbers_as_text(d):
    d.options["text_as_bytes"] = True
    dtype = d.dtype("int32 int64 int8 uint8 uint64 bool float32 float32 float16")
    width = d.choice(-1, -1, 3, 14)
    style = {"width": width, "fill": d.choice("", " ", "0", "-", "+") if width > 0 else ""}
    if dtype.kind != "f":
        return tf.as_string(d.values(d.shape((0, 2)), dtype), **style)
    scale = d.choice(1, 1e-4, 1e4, *[1e30] * (dtype == np.float32))
    x = d.floats(d.shape((0, 2)), -scale, scale, dtype, special=[0, 0.5, 2.5, -0.125])
    return tf.as_string(x, d.choice(-1, 0, 2, 11), **style)


@case
def formatted_scalars(d):
    d.options["text_as_bytes"] = True
    return tf.strings.format("{} of {}.", [d.ints([]), d.ints([], -99, 99, "int64")])


@case
def text_as_numbers(d):
    dtype = d.dtype("int32 int64 float32 float32")
    words = ["0", "7", "-12", "+3", " 5 ", "007", "2147483647", "-2147483648"]
    if dtype == np.int64:
        words += ["9223372036854775807", "-9223372036854775808"]
    if dtype == np.float32:
        d.tolerance = 0
        words += ["1.", ".5", "-0", "1e3", "2.5E-3", "inf", "-Infinity", "nan", "1e39", "16777217"]
        words += [f"{x:.{d.integer(0, 20)}e}" for x in np.exp(d.rng.uniform(-80, 80, 12))]
    return tf.strings.to_number(among(d, d.shape((0, 2), high=6), [*map(str.encode, words)]), dtype)


@cases("DecodeRaw DecodePaddedRaw")
def raw_bytes(d, op):
    x = among(
        d, d.shape((0, 2)), [b"abcdefgh", b"\0\0\x80?\1\2\3\4", *[b"abcd"] * ("Padded" in op)]
    )
    return call(op, x, *[8] * ("Padded" in op), d.dtype("uint8 int16 int32 int64 float32"))


@case
def lines_of_csv(d):
    cells = {
        "float32": ["1.5", "-2e3", '"7"', " 3 "],
        "int32": ["0", "-41"],
        "int64": ["9007199254740993", '"5"'],
        "string": ["a", "é b", '"x,y"', '"say ""hi"""', '""""', '"\n"', "\rz"],
    }
    kinds = [d.choice(*cells) for _ in range(d.integer(2, 5))]
    required = [d.chance(0.3) for _ in kinds]
    defaults = [
        tf.constant(["5" if kind == "string" else 5][needed:], kind)
        for kind, needed in zip(kinds, required, strict=True)
    ]
    options = [
        cells[kind] + ["", "NA", '""'] * (not needed)
        for kind, needed in zip(kinds, required, strict=True)
    ]
    lines = [",".join(map(d.rng.choice, options)).encode() for _ in range(9)]
    chosen = d.choice(None, None, [1], [0, len(kinds) - 1])
    defaults = [defaults[at] for at in chosen] if chosen else defaults
    return tf.io.decode_csv(
        among(d, d.shape((0, 2)), lines), defaults, na_value="NA", select_cols=chosen
    )


@case
def base64(d):
    encoded = tf.io.encode_base64(texts(d, d.shape((0, 2))), d.chance())
    return [encoded, tf.io.decode_base64(encoded)]


@case
def scripts(d):
    return tf.strings.unicode_script(
        d.ints(d.shape((1, 2), high=9), -9, d.choice(0x600, 0x20000, 2**21))
    )


def _fault_policy(d):
    return {"errors": d.choice("replace", "ignore"), "replacement_char": d.choice(0xFFFD, 63)}


@cases("UnicodeDecode UnicodeDecodeWithOffsets")
def decoding(d, op):
    options = {"replace_control_characters": d.chance(), **_fault_policy(d)}
    return list(call(op, texts(d, d.shape(1)), "UTF-8", **options))


@case
def transcoding(d):
    options = {"replace_control_characters": d.chance(), **_fault_policy(d)}
    return call("UnicodeTranscode", texts(d, d.shape((0, 2))), "UTF-8", "UTF-8", **options)


@case
def encoding(d):
    d.options["text_as_bytes"] = True
    points = [
        1,
        0x7F,
        0x80,
        0x7FF,
        0x800,
        0xD800,
        0xFFFE,
        0xFFFF,
        0x10000,
        0x10FFFF,
        0x110000,
        -1,
        0xFDD0,
    ]
    codes = d.tensor(lambda: d.rng.choice(points, 7), "int32")
    return call(
        "UnicodeEncode", codes, d.parameter([0, 3, 3, 7], "int64"), "UTF-8", **_fault_policy(d)
    )


def _buckets(d):
    return d.choice(1000, 1, 2, 2**20, 1_000_003, 2**40 + 1, 2**63 - 1)


def _bucket_of(d, op, x):
    key = [d.choice([1, 2], [2**63 - 1, 137])] * op.endswith("Strong")
    return call(op, x, _buckets(d), *key)


@cases("StringToHashBucketFast StringToHashBucket StringToHashBucketStrong")
def hash_bucket(d, op):
    return _bucket_of(d, op, texts(d, d.shape((0, 2), high=6)))


@case
def hashed_integers(d):
    """They need no flag."""
    ids = d.ints(d.shape((0, 2)), -(10**9), 10**9, d.dtype("int64 int32"))
    x = tf.as_string(ids) + d.choice("", "_id")
    return _bucket_of(d, "StringToHashBucket" + d.choice("Fast", "Fast", "Strong", ""), x)


@case
def strings_without_the_flag(d):
    d.refusal = "--text-as-bytes"
    given = d.values([2], "string", constant=False)
    made = tf.as_string(d.ints([2], constant=False))
    return d.choice(tf.strings.lower(given), tf.strings.to_hash_bucket_fast(given, 5), made)


@case
def fingerprints(d):
    """TensorFlow leaves the result for a row without strings unwritten."""
    shape = [*d.shape(1), *(d.integer(1, 3) for _ in range(d.integer(0, 2)))]
    return tf.fingerprint(
        texts(d, shape, dynamic=[0])
        if d.chance()
        else d.values(shape, d.dtype("int32 uint8 float32"))
    )


@case
def vocabulary_with_spare_buckets(d):
    words = list(
        dict.fromkeys([*_PIECES, *_BROKEN, b"", b"a" * 90, *(b"w%d" % n for n in range(300))])
    )
    known = [words[at] for at in d.rng.permutation(len(words))[: d.choice(1, 5, 250)]]
    pairs = tf.lookup.KeyValueTensorInitializer(known, np.arange(len(known)))
    table = tf.lookup.StaticVocabularyTable(pairs, d.choice(1, 7))
    return table.lookup(among(d, d.shape((1, 2), high=6), [*known[:9], *words[:45]]))


def _feature(d, rows, kinds, has_integers=True):
    shape = [rows, d.integer(1, 3)]
    is_text = not has_integers or d.chance()
    x = texts(d, shape) if is_text else d.ints(shape, -(10**12), 10**12, "int64")
    kind = d.choice(*kinds.split())
    if kind == "dense":
        return x
    ragged = tf.RaggedTensor.from_tensor(x, d.ints([rows], 0, shape[1]))
    return ragged if kind == "ragged" else ragged.to_sparse()


def _features(d, kinds, **options):
    rows = d.integer(1, 3)
    return [_feature(d, rows, kinds, **options) for _ in range(d.integer(1, 3))]


@case
def hashed_cross(d):
    return _dense(
        tf.sparse.cross_hashed(_features(d, "dense sparse"), d.choice(0, 11), d.choice(None, 5))
    )


@case
def joined_cross(d):
    d.options["text_as_bytes"] = True
    return _dense(tf.sparse.cross(_features(d, "dense sparse"), separator=d.choice(None, "+")))


@case
def salted_cross(d):
    features = _features(d, "dense sparse", has_integers=False)
    sparse = [x for x in features if isinstance(x, tf.SparseTensor)]
    parts = [[_dense(x)[at] for x in sparse] for at in range(3)]
    dense = [x for x in features if not isinstance(x, tf.SparseTensor)]
    return list(call("SparseCrossHashed", *parts, dense, d.choice(0, 97), d.chance(), [3, 4]))


@case
def ragged_cross(d):
    d.options["text_as_bytes"] = True
    features = _features(d, "ragged dense sparse")
    crossed = (
        tf.ragged.cross_hashed(features, d.choice(0, 13))
        if d.chance()
        else tf.ragged.cross(features)
    )
    return [crossed.values, crossed.row_splits]


@case
def cross_of_nothing(d):
    """Every value is missing, so the sparse tensors have no columns."""
    words = tf.strings.split(among(d, [2], [b""], constant=False)).to_sparse()
    return _dense(tf.sparse.reshape(tf.sparse.cross_hashed([words, words], 7), [2, -1]))


@cases("DenseCountSparseOutput RaggedCountSparseOutput SparseCountSparseOutput")
def counts_as_sparse(d, op):
    shape = d.shape(2, high=6)
    values, weights = (
        d.ints(shape, 0, 7, d.dtype("int64 int32")),
        d.values(shape, d.dtype("float32 int64")),
    )
    lengths = d.ints(shape[:1], 0, shape[1])
    row = d.choice(slice(None), 0)

    def form(x):
        if op.startswith("Dense"):
            return x[row]
        ragged = tf.RaggedTensor.from_tensor(x, lengths)
        return ragged if op.startswith("Ragged") else ragged.to_sparse()

    options = d.choice({}, {"binary_output": True}, {"weights": form(weights)})
    bounds = {"minlength": d.choice(None, 5, 12), "maxlength": d.choice(None, 5, 12)}
    return _dense(tf.sparse.bincount(form(values), axis=-1, **options, **bounds))
