"""LiteRT's GPU accelerator. CONTRIBUTING.md says how to run it without a GPU."""

from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options

from tests.differential.runtimes import run_compiled, takes_buffers

# Shaders compute exp, sin and others less exactly than a CPU does.
TOLERANCE = 2e-3


def on_gpu(warnings, path, calls, *, is_half=False):
    """The warnings must say whether all of the file runs on the GPU."""
    if any("will refuse" in each for each in warnings) or not takes_buffers(path, calls):
        return None
    precision = GpuOptions(enforce_f32=not is_half)

    def compiled(hardware):
        return CompiledModel.from_file(str(path), options=Options(hardware, None, precision))

    left = [each for each in warnings if "stays on the CPU" in each]
    try:
        model = compiled(HardwareAccelerator.GPU)
    except RuntimeError:
        model = compiled(HardwareAccelerator.GPU | HardwareAccelerator.CPU)
        assert left, "part of it stays on the CPU, without a warning"
    else:
        assert not left, f"all of it runs on the GPU, but: {left[0]}"
    return run_compiled(model, path, calls)
