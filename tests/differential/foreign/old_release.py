"""Runs a file on `tflite-runtime`, whose Python may be as old as 3.9."""

import base64
import json
import sys

import numpy as np
from tflite_runtime.interpreter import Interpreter


def packed(array):
    return array.dtype.name, array.shape, base64.b64encode(array.tobytes()).decode()


def main():
    sys.tracebacklimit = 0
    interpreter = Interpreter(model_path=sys.argv[1])
    runner = interpreter.get_signature_runner()
    for line in sys.stdin:
        inputs = {
            key: np.frombuffer(base64.b64decode(data), dtype).reshape(shape)
            for key, (dtype, shape, data) in json.loads(line).items()
        }
        outputs = runner(**inputs)
        print(json.dumps({key: packed(np.asarray(x)) for key, x in outputs.items()}), flush=True)


if __name__ == "__main__":
    main()
