"""What to say of an op that has no lowering."""

from __future__ import annotations

import re

from converter.errors import ConverterError

_OUTSIDE = "Compute this part in another way, or outside the exported function."
# The first whose pattern starts the op's kind.
_REASONS = {
    r"@(tpu_custom_call|mosaic|__gpu\$|triton)": (
        "it is a kernel for an accelerator",
        "Export the plain JAX form of this layer, or Pallas with interpret=True.",
    ),
    r"@(cu|hip|__cudnn|Eigh|LuDecomposition)": (
        "it calls a library of the GPU or TPU that the model was exported for",
        "Export it for the CPU: platforms=['cpu'] in jax.export, or "
        "native_serialization_platforms=['cpu'] in jax2tf.",
    ),
    r"@lapack_[cz]": ("linear algebra converts only on real matrices", _OUTSIDE),
    r"@(lapack_.(potrf|getrf|geqrf|orgqr|syevd|gesdd)|blas_.trsm|(dynamic_)?ducc_fft)$": (
        "it calls a routine of an older jaxlib",
        "Export the model with a newer JAX.",
    ),
    r"(@stablehlo\.dynamic_)?rng": (
        "its random numbers are each backend's own",
        "Use JAX's default keys: jax.random.key(seed, impl='threefry2x32').",
    ),
    r"all_|collective_|reduce_scatter|(partition|replica)_id|sdy\.manual|@SPMD|@xla\.sdy": (
        "it exchanges data between devices",
        "Export the model for one device, without shard_map or pmap.",
    ),
    r"infeed|outfeed|send|recv|@xla_(ffi_)?python": (
        "it calls back into Python",
        "Remove jax.debug.print and other callbacks before exporting.",
    ),
}


def unknown_op(kind: str) -> ConverterError:
    reasons = (reason for pattern, reason in _REASONS.items() if re.match(pattern, kind))
    return ConverterError(*next(reasons, ("no TFLite builtin computes it", _OUTSIDE)))
