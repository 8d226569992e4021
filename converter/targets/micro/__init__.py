"""TFLite Micro."""

from converter.targets.litert import round_arithmetically
from converter.targets.micro.kernels import check, refusal
from converter.targets.micro.preparing import prepare
from converter.targets.micro.rules import RULES, rescale_ahead_of_relu6
from converter.targets.target import Limit, Target

TARGET = Target(
    "micro",
    is_static=True,
    has_float16=False,
    has_arena=True,
    reads_samples=True,
    modes=("int8", "int16x8"),
    prepare=prepare,
    rules=RULES,
    final_rules=[round_arithmetically, rescale_ahead_of_relu6],
    limits=[Limit(refusal)],
    check=check,
)
