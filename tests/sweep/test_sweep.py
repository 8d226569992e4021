"""The sweep's seeded slice, and that it tells a wrong file from a right one."""

import pytest

from converter.frontends.tensorflow.lowering.registry import all_lowerings
from tests.differential.harness import Trial, all_cases, run
from tests.differential.isolation import run_isolated
from tests.differential.twists import TWISTS
from tests.sweep import faulty
from tests.sweep.plans import plan
from tests.sweep.shrinking import shrink

_SLICE = range(24)
_FOUND = [
    "MaxPool3DGrad/3079/zeros/0/0,0,1,2,0,1,1,1,0,0,0,0,1,0,1,0,0,4,0,5,1,1",
    "long_product/3590/emptied+gpu/0/1,4,2,0,1,1,0,0,1,0,1",
    "batch_norm_far_from_zero/0/extreme/0/0,1",
    "batch_norm_far_from_zero/1/extreme/0/0,0",
    "unknown_rank/25300/float16/0/0,0,0,0,0,0",
    "UnsortedSegmentMin/20000/traded/0/1,3,2,2,2,0,0,1,2,0,0,1,1,0,1,1,1,0,1,0,0",
    "determinant_of_singular_matrices/20001/emptied/0/1,0,0,1,1,1,1,0,1",
    "array_v1/29156/micro/0/0,1,1,0,0,1,0",
    "ragged_to_sparse/20012/empty/0/1,0,1,3,1,0,2,0,0,0,1,1,0,1",
    "complex128_at_the_ports/30314/gpu/0/0,0,0",
    "mixed_graph/29338/dynamic+traded/0/0,3,4,0,2,4,0,1,7,1,5,0,0,1,41,2,1,58,1,0,1,6,0,0,0,4,1,1"
    ",0,0,1,1,0,1,0,12,1,26,0,1",
    "long_product/31308/int16x8/0/1,5,2,1,1,1,0",
    "ParallelDynamicStitch/40708/emptied/0/0,0,1,1,0,1,2,0,0,0,1,0,0,1,1,0,1,1",
    "fused_conv/50020/float16+empty+unoptimized/2/1,0,2,0,0,1,0,0,1,0,0,0,0,0,5,1,1,2,1,1,0,1,0,0,1"
    ",1,1",
    "multinomial/53487/nan/0/0,0,1,0,36,21,0",
    "pointwise_graph/55423/int16x8+micro/0/0,0,0,0,0,1,6,0,3,0,1,0,1,0",
    "mixed_graph/61550/int16x8+emptied/0/0,0,2,0,0,7,0,1,0,50,0,1,0,1,1,1,20,1,51,0,7,1,10,1,1,1,58"
    ",0,0,1,14,1,1,0,1,0,1,1,53,1,1,0,1,30,0,0,0,0,0,1,1",
    "network/63551/int16x8+int16-io/0/1,2,4,3,0,3,0,0,1,0,3,0,1,1,0,13,0,1,6,1,0,0",
    "graph_with_flow/64178/int8/0/1,2,3,4,2,3,0,1,9,1,3,0,1,1,18,0,14,0,0,0,1,0,0,3",
    "InTopKV2/81455/emptied/0/1,0,1,1,0,0,1,0,1,1,0,0,1,0",
    "xla_Conv3D/72282/empty/1/1,1,1,2,0,1,2,2,0,0,0,1,0,0,0,2,1,0,1,3,4,1,1,1,1,1,1,0,1,1,0,1",
    "mixed_graph/84528/emptied/0/0,3,0,0,2,2,0,0,0,1,5,1,0,1,37,3,7,1,13,0,0,0,0,0,0,0,0,0",
    "trained_with_ranges/86457/empty/0/0,2,2,0,4,2,1,2,1,2,1,5,4,3,0,47,1,0,0,0,2,1,0,1,38,1,4,1",
    "Zeta/94653/int16x8+int16-io/0/1,0,0,0,0,1",
    "network/104225/int16x8+emptied/0/0,2,4,1,0,3,0,1,7,1,5,0,0,0,1,10,1,15,4,0,1,27,0,1,1,0,1,22,0"
    ",3,0,0,0,4,0,0,1,0,1,9,1,0,1,0,1,29,0,0,1,1,8,1,1,5,2,0,1,22,1,2,0,0,1,10,2,0,0,0,1,1,7,0,0,0,0",
    "network/126621/int8+micro/0/1,2,0,2,3,2,0,0,5,1,4,1,1,0,15,6,0,1,20,0,0,1,1,16,1,0,9,0,0",
    "RightShift/145341/gpu/0/0,0,7,5,1,1,0,0,0,0,0,5,0,4,1,0,0,0",
    "MatrixDiagV3/163074/emptied/0/1,0,2,2,0,0,0,1,0,0,1,1,0,0,0,1,0,0,0,1",
    "lin_space/5/infinite/0/0,1,0,1,0,1,1",
]


@pytest.mark.tensorflow
@pytest.mark.parametrize("seed", _SLICE)
def test_a_twisted_case_is_right_on_every_runtime(seed, tmp_path):
    outcome = run(plan(seed, all_cases(), TWISTS), tmp_path)
    assert not outcome.faults, f"python -m tests.sweep --replay {outcome.trial}"


@pytest.mark.tensorflow
@pytest.mark.parametrize("text", _FOUND)
def test_what_it_once_found_is_right(text, tmp_path):
    all_cases()
    assert run(Trial.parse(text), tmp_path).verdict == "right"


@pytest.mark.tensorflow
def test_a_search_in_nothing_is_refused_for_micro(tmp_path):
    all_cases()
    trial = Trial.parse("where/126580/micro/0/1,4,2,3,3,2,1,3,1,0,1,1,1,0")
    assert run(trial, tmp_path).verdict == "refused"


@pytest.mark.tensorflow
def test_a_planted_fault_is_found_and_shrunk(tmp_path, monkeypatch):
    all_cases()
    monkeypatch.setitem(all_lowerings(), "Tanh", all_lowerings()["Sigmoid"])
    trials = (Trial("pointwise_graph", seed, ("unoptimized",)) for seed in range(99))
    outcomes = (run(trial, tmp_path) for trial in trials)
    found = next(each for each in outcomes if "bundled" in each.faults)
    assert {"XNNPACK", "builtin kernels", "CompiledModel"} <= found.faults.keys()
    small = shrink(found, lambda trial: run(Trial.parse(str(trial)), tmp_path), 30)
    assert small.faults
    assert not small.trial.twists
    assert len(small.trial.choices) < len(found.trial.choices)


def test_a_crash_is_a_result_and_spares_the_other_runtimes():
    runtimes = {"aborts": faulty.aborts, "raises": faulty.raises, "works": faulty.echoes}
    assert run_isolated(runtimes, "model.tflite", [{}]) == {
        "aborts": "crashed: SIGABRT",
        "raises": "RuntimeError: no kernel",
        "works": [{}],
    }
