"""Importing is half of a small conversion, so what a plain one imports must not grow unnoticed."""

import subprocess
import sys

import pytest

from tests.support.models import ROOT, saved_model

LOWERING = "converter.frontends.tensorflow.lowering"
UNNEEDED = [
    *(f"converter.{x}" for x in ("api", "batch", "samples", "validation", "workers")),
    *(f"converter.frontends.{x}" for x in ("keras", "stablehlo", "stateful", "tflite")),
    *(f"converter.targets.{x}" for x in ("gpu", "micro", "releases", "web")),
    *(f"{LOWERING}.{x}" for x in ("flow.loops", "refusal", "signals", "tensors.sparse", "text")),
    *("converter.compose.fourier", "converter.compose.text", "converter.quantize.driver"),
    *("converter.report.page", "converter.runtime.executor", "converter.tflite.reader"),
    *("multiprocessing", "numpy.fft", "numpy.ma", "numpy.random", "zipfile"),
]
LIBRARIES = {"click", "converter", "farmhash", "google", "google_crc32c", "numpy", "threadpoolctl"}
# About a tenth above today's.
MOST_OWN_MODULES = 240


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    script = """if True:
        import sys
        before = set(sys.modules)
        from converter.cli.main import execute
        assert execute(sys.argv[1:]) == 0
        print(*(x for x in sys.modules.keys() - before if hasattr(sys.modules[x], "__file__")))
    """
    out = tmp_path_factory.mktemp("start_up") / "model.tflite"
    words = [sys.executable, "-c", script, "--quiet", "--model", saved_model("convnet")]
    return subprocess.check_output([*words, "--out", out], cwd=ROOT, text=True).split()


def test_a_plain_conversion_leaves_other_features_unimported(imported):
    assert sorted(set(imported) & set(UNNEEDED)) == []


def test_a_plain_conversion_imports_few_libraries(imported):
    packages = {name.partition(".")[0] for name in imported}
    assert packages - sys.stdlib_module_names <= LIBRARIES


def test_a_plain_conversion_imports_a_bounded_number_of_modules(imported):
    assert sum(name.startswith("converter.") for name in imported) <= MOST_OWN_MODULES
