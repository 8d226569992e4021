"""Write docs/ops.md from the table of lowerings: `python docs/generate_ops.py`."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from converter.frontends.tensorflow.lowering.registry import all_lowerings

PAGE = Path(__file__).with_name("ops.md")

_TEMPLATE = """\
# TensorFlow ops

These {count} ops convert to TFLite builtins, with no custom or Select TF op. A form of an op that
cannot convert is refused with the node's name, the cause and a remedy.

`python docs/generate_ops.py` writes this page from the code.

## Limits of every op

| Subject | Limit |
| --- | --- |
| Unknown rank | Many ops need their operands' rank. `--input-shape` gives it. |
| float64, complex128 | Computed in 32 bits, with a warning. Inputs and outputs keep their types. |
| float16, bfloat16 | Computed in float32. A `Cast` to either type rounds as TensorFlow does. |
| int64 | Exact where LiteRT's kernels allow, and otherwise computed in int32, with a warning. |
| Strings | Need [`--text-as-bytes`](text.md), but for lookups, `Equal`, `GatherV2` and the like. |
| NaN | LiteRT's kernels do not all pass it on. See [their faults](targets.md#faults-that-remain). |
| Invalid operands | Where TensorFlow raises an error at run time, the model may return a value. |

## Ops with limits of their own

| Ops | Limit |
| --- | --- |
{limited}

## All other ops

| | Ops |
| --- | --- |
{others}

## How they are tested

Each case in `tests/differential/cases/` draws attributes, shapes, types, dynamic dimensions and
constant operands from a seed. The graph is saved and run by TensorFlow, converted, and compared on
LiteRT and on the bundled interpreter. The test suite runs seed 0, and fails if an op on this page
has no test. The long form takes a range of seeds, and globs for cases or their files:

```sh
python -m tests.differential --seeds 0:50 'Segment*' shapes
```
"""


def _listed(ops: Iterable[str]) -> str:
    return ", ".join(f"`{op}`" for op in ops)


def render() -> str:
    by_limit = defaultdict(list)
    for op in sorted(all_lowerings()):
        by_limit[all_lowerings()[op].limits].append(op)
    by_letter = itertools.groupby(by_limit.pop(""), key=lambda op: op[0])
    return _TEMPLATE.format(
        count=len(all_lowerings()),
        limited="\n".join(f"| {_listed(ops)} | {limit} |" for limit, ops in by_limit.items()),
        others="\n".join(f"| {letter} | {_listed(ops)} |" for letter, ops in by_letter),
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
