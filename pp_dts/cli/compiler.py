"""A setting of XLA for processes that spend most of their time compiling."""

import importlib.metadata


def quick_flags() -> str:
    """XLA_FLAGS that halve compilation on a CPU. Later jaxlibs abort on the flag, so get none."""
    known = importlib.metadata.version("jaxlib").startswith("0.10.")
    return "--xla_cpu_use_fusion_emitters=false" if known else ""
