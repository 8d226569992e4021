"""Whether a file's answers are the judge's."""

import numpy as np

# Kernels round in their own ways, so one may make four times the noise of another.
_SPARE_DB = 6
# A report above this is luck in rounding, which no other kernel owes.
_BEST_DB = {"int8": 30, "dynamic": 30, "weights-int4": 30}
_BEST_DB_OTHERWISE = 50
# The least that a report says, as of an output that should be all zeros and is not.
_NO_SIGNAL_DB = -200
_LEAST_MASK = 1e8
# Kernels may flush anything smaller to zero.
_DENORMAL = float(np.finfo(np.float32).tiny)
# How the faults that this module finds begin, as against errors and crashes.
WRONG_ANSWERS = ("call", "noise")


def _misfit(got, want):
    if (got.dtype, got.shape) == (want.dtype, want.shape):
        return None
    return f"{got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"


def _arrays(got, want):
    got, want = (np.asarray(x, object if isinstance(x, bytes) else None) for x in (got, want))
    return got.astype(object) if want.dtype == object else got, want


def mismatch(got, want, draw):
    """Why `got` is not `want`, or None."""
    got, want = _arrays(got, want)
    if why := _misfit(got, want):
        return why
    if want.dtype.kind in "fc":
        sizes = np.abs(want[np.isfinite(want)]).astype(np.float64)
        # The extremes mark empty segments and masks, and would hide every error.
        sizes = sizes[sizes < (_LEAST_MASK if "huge" in draw.twists else np.finfo(want.dtype).max)]
        rms = np.sqrt(np.mean(sizes**2)) if sizes.size else 0.0
        slack = draw.tolerance * (rms if draw.floor is None else draw.floor)
        wrong = ~np.isclose(got, want, draw.tolerance, max(slack, _DENORMAL), equal_nan=True)
    else:
        wrong = np.asarray(got != want)
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} differ: {got[wrong][:3]}, expected {want[wrong][:3]}"


def wrong_answer(results, answers, draw):
    """The first output of a float file that is wrong, and why."""
    for index, (got, want) in enumerate(zip(results, answers, strict=True)):
        for key in want:
            if why := mismatch(got[key], want[key], draw):
                return f"call {index}, {key}: {why}"
    return None


def broken_promise(results, answers, draw, report):
    """The first output of a quantized file that is worse than its report or its case says."""
    reported = {output.name: output.sqnr_db for output in report.outputs}
    best = _BEST_DB.get(report.mode, _BEST_DB_OTHERWISE)
    for key in answers[0]:
        pairs = [_arrays(got[key], want[key]) for got, want in zip(results, answers, strict=True)]
        examples = [why for got, want in pairs if (why := mismatch(got, want, draw))]
        if not examples:
            continue
        said = reported.get(key, np.inf)
        # A report of more noise than signal promises only the shape.
        least = max(min(said, best) - _SPARE_DB if said > 0 else _NO_SIGNAL_DB, draw.least_sqnr)
        if not (measured := sqnr(pairs)) >= least:
            figures = f"{measured:.1f} dB, not {least:.1f}, and {said} in the report"
            return f"noise in {key}: {figures}; {examples[0]}"
    return None


def sqnr(pairs):
    """In dB, as docs/quantization.md defines it. An infinity is either kept or lost."""
    signal = noise = 0.0
    for got, want in pairs:
        if (
            got.dtype != want.dtype
            or got.ndim != want.ndim
            or (not want.size and _misfit(got, want))
        ):
            return -np.inf
        if got.shape != want.shape:
            # Rounding has changed how much was found, and all of this answer is lost.
            got = np.zeros_like(want) if want.dtype.kind in "fc" else np.full(want.shape, None)
        if want.dtype.kind in "fc":
            got, want = (x.astype(np.result_type(x, np.float64)) for x in (got, want))
            differs = (got != want) & ~np.isnan(want)
            signal += np.sum(np.abs(want[np.isfinite(want)]) ** 2)
            noise += np.sum(np.abs(got[differs] - want[differs]) ** 2)
        else:
            signal, noise = signal + want.size, noise + np.sum(got != want)
    if noise == 0:
        return np.inf
    with np.errstate(all="ignore"):
        return float(np.fmax(10 * np.log10(signal / noise), _NO_SIGNAL_DB))
