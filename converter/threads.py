"""How many threads NumPy's BLAS gets while converting."""

# The environment for one thread, which counts only if it is set before NumPy is imported. A sum's
# rounding then does not depend on the number of cores, and starting the others costs no time.
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
