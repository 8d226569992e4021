"""What the rules achieve together, and what the whole-graph passes do and leave."""

import numpy as np

from converter.ir import Graph
from converter.ir.types import F32
from converter.options import Options
from converter.rewrite.control import close_condition, while_loop
from tests.support.pipeline import built
from tests.support.rewrites import Model, optimized


def block(b, x):
    """A dense layer with bias, batch normalization and activation."""
    return b.RELU(b.ADD(b.MUL(b.ADD(b.dense(x), b.weights(4)), b.weights(4)), b.weights(4)))


def stored_bytes(program):
    constants = {x for node in program.nodes for x in node.operands if x.constant}
    return sum(x.constant.nbytes for x in constants)


def test_a_dense_block_becomes_one_op():
    assert optimized(lambda b: block(b, b.input(3, 5))).ops == {"FULLY_CONNECTED": 1}


def test_tensordot_needs_no_shape_arithmetic_however_dynamic():
    def build(b):
        x = b.input(2, 3, 5, dynamic=[0, 1])
        for _ in range(2):
            batch, length, width = b.dims(x)
            flat = b.reshape(x, [b.product([batch, length]), width])
            x = b.RELU(b.ADD(b.reshape(b.dense(flat), [batch, length, 4]), b.weights(4)))
        return x

    assert optimized(build).ops == {"FULLY_CONNECTED": 2}


def test_each_dynamic_size_is_read_once_and_blocks_no_fusion():
    def build(b):
        y = b.dense(b.input(2, 3, 5, dynamic=[0, 1]))
        z = b.RELU(y)
        return [b.reshape(z, [b.dim(y, 1), b.dim(z, 0), 4]), b.shape(z)]

    ops = optimized(build).ops
    assert (ops["SHAPE"], ops["STRIDED_SLICE"], ops["RELU"]) == (1, 2, 0)


def test_a_channels_first_network_keeps_transposes_only_at_its_ends():
    def build(b):
        x = b.input(2, 4, 8, 8, dynamic=[0])
        for _ in range(2):
            y = b.PAD(x, [[0, 0], [0, 0], [1, 1], [1, 1]])
            y = b.ADD(b.first(b.conv(b.last(y), padding="VALID")), b.weights(4, 1, 1))
            y = b.MUL(y, b.LOGISTIC(b.MEAN(y, [2, 3], keep_dims=True)))
            x = b.first(b.pool("MAX", b.last(b.RELU(b.ADD(x, y)))))
        return x

    ops = optimized(build).ops
    assert (ops["TRANSPOSE"], ops["PAD"], ops["RELU"]) == (2, 0, 0)


def test_loop_bodies_and_branches_are_optimized():
    def build(b):
        x = b.input(3, 4)
        _, looped = while_loop(
            b,
            lambda b, count, x: b.LESS(count, 3),
            lambda b, count, x: [b.ADD(count, 1), block(b, x)],
            [b.const(0), x],
        )
        branches = [Graph("then"), Graph("else")]
        for branch in branches:
            branch.outputs = [block(b.inside(branch), looped)]
        return close_condition(b, b.GREATER(b.input(), 0), *branches)

    ops = optimized(build).ops
    assert (ops["FULLY_CONNECTED"], ops["MUL"], ops["RELU"]) == (3, 0, 0)


def test_common_subexpressions_merge_and_dead_code_goes():
    def build(b):
        x, y = b.input(4), b.input(4)
        b.EXP(x)
        return [b.SUB(b.TANH(b.ADD(x, y)), b.TANH(b.ADD(y, x))), b.SUB(x, y), b.SUB(y, x)]

    assert optimized(build).ops == {"ADD": 1, "TANH": 1, "SUB": 3}


def test_random_draws_stay_separate():
    b = Model()
    draws = [b.RANDOM_UNIFORM([4]) for _ in range(2)]
    program = built(b.finish(b.SUB(*draws)), Options()).program
    assert [node.op for node in program.nodes] == ["RANDOM_UNIFORM", "RANDOM_UNIFORM", "SUB"]


def test_nothing_fuses_across_a_trained_range():
    def build(b):
        y = b.FAKE_QUANT(b.dense(b.input(3, 4)), min=-1.0, max=1.0, num_bits=8)
        return b.RELU(b.MUL(y, 2))

    assert optimized(build).ops == {"FULLY_CONNECTED": 1, "FAKE_QUANT": 1, "MUL": 1}


def test_weights_that_steps_share_are_stored_once():
    def build(b):
        weights, scale, x = b.weights(40, 40), b.weights(40), b.input(1, 40)
        for _ in range(3):
            x = b.TANH(b.MUL(b.dense(x, weights=weights), scale))
        return x

    outcome = optimized(build)
    assert not outcome.ops["MUL"]
    assert stored_bytes(outcome.program) == np.empty((40, 40), F32).nbytes


def test_shared_weights_take_in_a_shared_normalization_once():
    def build(b):
        weights, gain, shift = b.weights(40, 40), b.weights(40), b.weights(40)
        inputs = [b.ADD(b.MUL(b.input(1, 40), gain), shift) for _ in range(2)]
        return [b.dense(x, weights=weights) for x in inputs]

    outcome = optimized(build)
    assert outcome.ops == {"FULLY_CONNECTED": 2}
    assert stored_bytes(outcome.program) == np.empty((41, 40), F32).nbytes


def test_a_tied_embedding_is_stored_once_however_it_is_rearranged():
    def build(b):
        table = b.weights(30, 40)
        matrix = b.transpose(b.index(b.stack([table]), 0, 0), [1, 0])
        tokens = b.GATHER(table, b.input(5, dtype="int32", low=1, high=30))
        return b.dense(b.TANH(tokens), weights=b.transpose(matrix, [1, 0]))

    outcome = optimized(build)
    assert outcome.ops["FULLY_CONNECTED"] == 1
    assert stored_bytes(outcome.program) == np.empty((30, 40), F32).nbytes


def test_weights_needed_both_ways_round_are_stored_once():
    def build(b):
        weights = b.weights(30, 40)
        code = b.TANH(b.dense(b.input(2, 40), weights=weights))
        return b.dense(code, weights=b.transpose(weights, [1, 0]))

    assert stored_bytes(optimized(build).program) == np.empty((30, 40), F32).nbytes


def test_a_loop_carries_the_parts_of_nested_stacks_apart():
    def advance(b, i, cache):
        def layer(at):
            pair = b.index(cache, 1, at)
            return b.stack([b.TANH(b.index(pair, 1, side)) for side in (1, 0)], 1)

        return [b.ADD(i, 1), b.stack([layer(at) for at in range(3)], 1)]

    def build(b):
        initial = [b.const(0), b.input(1, 3, 2, 4, 5)]
        return while_loop(b, lambda b, i, _: b.LESS(i, 3), advance, initial)[1]

    loop = next(node for node in optimized(build).program.nodes if node.op == "WHILE")
    step = loop.options["body_subgraph_index"]
    assert sorted(node.op for node in step) == ["ADD", *["TANH"] * 6]
