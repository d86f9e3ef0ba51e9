"""The one rule for particles that have degenerated."""

import dataclasses

from pp_dts.inference.method import Method


def degenerate(method: Method, ess: float) -> bool:
    """Whether particles that are worth `ess` independent draws are too few to use."""
    return not ess >= min(100.0, method.particles / 8)


def falls_back(method: Method, ess: float) -> bool:
    """Whether "moments" then stands in for them."""
    return method.fallback and degenerate(method, ess)


def in_use(method: Method, ess: float | None) -> Method:
    """The method that really runs. `ess` is None where there are no particles."""
    chain = "moments" if ess is not None and falls_back(method, ess) else method.chain
    return dataclasses.replace(method, chain=chain, fallback=False, refine=False)
