"""Most of the suite's time is compilation, so ask XLA for less of it. Subprocesses inherit this."""

import os

os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
