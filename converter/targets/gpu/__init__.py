"""The GPU delegate: what it takes, and spelling a model so that it takes more."""

from converter.targets.gpu.rules import RULES
from converter.targets.gpu.support import check, loss_to_cpu
from converter.targets.litert import round_arithmetically
from converter.targets.target import Target

TARGET = Target(
    "gpu",
    is_static=True,
    unrolls_loops=True,
    has_float16=False,
    rules=RULES,
    final_rules=[round_arithmetically],
    objections=[loss_to_cpu],
    check=check,
)
