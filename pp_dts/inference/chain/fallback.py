"""The one rule for particles that have degenerated. `fit`, the agent and `simulate` all ask it."""

import dataclasses
from typing import Any

from pp_dts.inference.method import Method


def degenerate(method: Method, ess: Any) -> Any:
    """Whether particles that are worth `ess` independent draws are too few to use."""
    return (ess < min(100.0, method.particles / 8)) | (ess != ess)


def falls_back(method: Method, ess: Any) -> Any:
    """Whether "moments" then stands in for them."""
    return method.fallback & degenerate(method, ess)


def in_use(method: Method, ess: float | None) -> Method:
    """The method that really runs. `ess` is None where there are no particles."""
    chain = "moments" if ess is not None and falls_back(method, ess) else method.chain
    return dataclasses.replace(method, chain=chain, fallback=False, refine=False)
