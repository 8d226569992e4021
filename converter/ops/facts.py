"""The words in which specs state their facts."""

from __future__ import annotations

import enum

from converter.ir.types import BOOL, F32, I8, I16, I32, I64, U8

FLOAT = frozenset({F32})
INDEX = frozenset({I32, I64})
NARROW = frozenset({I8, U8, I16})
NUMERIC = FLOAT | INDEX | NARROW
PLAIN = NUMERIC | {BOOL}

EVERY = slice(None)
FIRST_TWO = slice(0, 2)
NO_DATA = slice(0, 0)


class Trait(enum.Flag):
    """What passes ask about an op, so that none keeps a list of ops."""

    NONE = 0
    # Each output element depends on the same position of the operands, after broadcasting.
    ELEMENTWISE = enum.auto()
    COMMUTATIVE = enum.auto()
    # No builtin: it lets rules recognize a function, and is spelled out ahead of writing.
    PSEUDO = enum.auto()
    # Each output element is a copy of an element of a data operand.
    MOVES_DATA = enum.auto()
    # As MOVES_DATA, but it may put zeros between the elements.
    PLACES_DATA = enum.auto()
    # Keeps the elements and their order.
    RESHAPES = enum.auto()
    # Reads only its operand's shape, in whatever encoding that is.
    READS_NO_DATA = enum.auto()
    # Each output element is the largest or smallest of some elements of the data.
    PICKS_EXTREME = enum.auto()
    # Yields the positions of the largest or smallest elements.
    RANKS = enum.auto()
    COMPARES = enum.auto()
    # Its result jumps, so that an error in the last place can become a whole step.
    ROUNDS = enum.auto()
    # Compares its data with thresholds, and yields what passed.
    DECIDES = enum.auto()
    # Only adds, subtracts and negates its data.
    ADDS = enum.auto()
    # (x, weights, bias): a layer whose output channels are its last axis.
    AFFINE = enum.auto()
    # A window over the height and width of each channel.
    POOL = enum.auto()
    # A fused recurrent layer, which applies its activation inside each step.
    RECURRENT = enum.auto()
    # (x, axes), with the option `keep_dims`.
    REDUCTION = enum.auto()
    # The kernel also works on object arrays of dimensions, and its results are dimensions.
    SHAPE_ARITHMETIC = enum.auto()
    # Stays in the graph even where its operands are constant.
    NEVER_FOLDS = enum.auto()
    # The result depends on more than the operands, so the op neither folds nor merges.
    IMPURE = enum.auto()
    # Changes state, so the op stays even where nothing reads its result.
    EFFECT = enum.auto()


class Quant(enum.Enum):
    """How an op's quantized output relates to its inputs."""

    FLOAT_ONLY = enum.auto()
    # Data operands and outputs share one scale and zero point.
    SAME_SCALE = enum.auto()
    # The output has a scale of its own.
    RESCALES = enum.auto()
    # As RESCALES, but the kernel looks its results up, and so has no multiplier.
    TABULATED = enum.auto()
    # The kernel dictates the output's scale, from the range `OpSpec.fixed_range`.
    FIXED_SCALE = enum.auto()


# The facts of an op that only moves elements, and so keeps their quantization.
MOVES = {"traits": Trait.MOVES_DATA, "quant": Quant.SAME_SCALE}
