"""Runtimes that live in another interpreter: old releases of TensorFlow Lite, and LiteRT.js.

Each is a script that takes a file, and answers each line of inputs with a line of outputs.
"""

import base64
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.differential.runtimes import in_real_numbers, ports_of

_HERE = Path(__file__).parent


def release_of(python):
    """Of the `tflite-runtime` that this Python has, as X.Y."""
    code = "import tflite_runtime; print(tflite_runtime.__version__)"
    return ".".join(subprocess.check_output([python, "-c", code], text=True).split(".")[:2])


def on_old_release(python, path, calls):
    return _on_script([python, "-I", _HERE / "old_release.py", path], path, calls)


def on_web(folder, path, calls):
    """`folder` is where npm installed @litertjs/core."""
    return _on_script(["node", _HERE / "litert_js.mjs", folder, path], path, calls)


def _on_script(command, path, calls):
    inputs, outputs = ports_of(path)
    if any(port["dtype"] is np.bytes_ for port in [*inputs.values(), *outputs.values()]):
        return None
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stderr=log, **pipes) as child:

        def run(**arrays):
            print(json.dumps({key: _packed(x) for key, x in arrays.items()}), file=child.stdin)
            child.stdin.flush()
            if line := child.stdout.readline():
                return {key: _unpacked(*each) for key, each in json.loads(line).items()}
            log.seek(0)
            raise RuntimeError(
                f"status {child.wait()}: {log.read()[-400:].decode(errors='replace')}"
            )

        return in_real_numbers(run, inputs, outputs, calls)


def _packed(array):
    return array.dtype.name, array.shape, base64.b64encode(array.tobytes()).decode()


def _unpacked(dtype, shape, data):
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape)
