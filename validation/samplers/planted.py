"""The faults of `power` on the suite, and whether a fault at one level is blamed on that level."""

import functools
from typing import Any

import numpy as np

import pp_dts as dts
from pp_dts.bench.suite import RECIPES
from tests.cases import faults
from validation import record, spread
from validation.samplers.suite import CACHE


def applying(model: dts.Model, truth: Any) -> list[Any]:
    """The faults of `power` that change anything under this model."""
    prior = model.prior
    positive = (truth["psi"].to_numpy()[..., 0, 0] > 0).mean()
    applies = {
        faults.transposed: prior.linear
        and any((f.matrix != f.matrix.T).any() for f in prior.links),
        faults.no_sigma: isinstance(model.reward, dts.Gaussian),
        faults.own_centres: model.grouping.sizes.max() > 1,
        faults.narrow: True,
        faults.no_data: True,
        faults.one_mode: not (prior.linear or model.grouping.several) and 0.1 < positive < 0.9,
    }
    return [fault for fault, does in applies.items() if does]


def at_levels(model: dts.Model) -> dict[str, tuple[Any, int]]:
    """Each fault of one level, at the lowest level, the middle one and the top."""
    kinds = [faults.shifted, faults.wrong_prior]
    if model.prior.linear and not model.grouping.several:
        kinds.append(faults.handed_down)
    levels = np.unique([1, (model.prior.levels + 1) // 2, model.prior.levels]).tolist()
    return {f"{kind.__name__} {level}": (kind, level) for kind in kinds for level in levels}


def judge(name: str) -> list[dict[str, Any]]:
    """A row for each fault on one problem."""
    problems = dts.suite(name)
    run = functools.partial(dts.benchmark, problems=problems, cache=CACHE, progress=False)
    model = problems[name].model
    truth = run(faults.correct).comparisons[name].truth
    planted: dict[str, tuple[Any, int]] = {f.__name__: (f, 0) for f in applying(model, truth)}
    planted |= at_levels(model)
    samplers = {
        own: functools.partial(fault, level) if level else fault
        for own, (fault, level) in planted.items()
    }
    table = run(samplers).table[["problem", "verdict", "part", "distance", "latent_error"]]
    kinds, levels = zip(*planted.values(), strict=True)
    return table.assign(fault=[kind.__name__ for kind in kinds], level=levels).to_dict("records")


if __name__ == "__main__":
    record("planted", spread(judge, [(name,) for name in RECIPES]))
