"""Save agents that refine, or that have groups, with what they believe.

Run `python tests/formats/make_refined.py FOLDER` on the release that introduces a format, and never
again.
"""

import json
import sys
from pathlib import Path

import numpy as np

import pp_dts as dts
from pp_dts.model.problems import unit_gain_prior

GROUPS = ["x", 7, "x", "z", 7]


def played(model, rewards, **settings):
    """An agent that has seen 30 rows as a log and then 10 one by one, and lost its first action."""
    rng = np.random.default_rng(0)
    contexts = np.column_stack([np.ones(40), rng.uniform(-1, 1, (40, 2))])
    actions = rng.integers(4, size=40)
    log = dts.History(contexts[:30], actions[:30], rewards[:30])
    agent = dts.Agent(model, history=log, **settings)
    agent.update(contexts[30], actions[30], rewards[30])
    agent.remove_actions([0])
    for row in zip(contexts[31:], actions[31:].clip(1), rewards[31:], strict=True):
        agent.update(*row)
    return agent


def agents():
    rng = np.random.default_rng(1)
    spend = rng.normal(size=40)
    clicks = 1.0 * (rng.random(40) < 0.4)
    wide = dts.DiffusionPrior([np.eye(3)], [1.0, 25.0])
    linear = unit_gain_prior(0, 3, 2, linear=True)
    networks = unit_gain_prior(0, 3, 2, linear=False)
    return {
        "no-clicks": played(dts.Model(wide, dts.Bernoulli(), 5), np.zeros(40)),
        "no-clicks-groups": played(dts.Model(wide, dts.Bernoulli(), 5, GROUPS), np.zeros(40)),
        "exact-groups": played(dts.Model(linear, dts.Gaussian(), 5, GROUPS), spend),
        "ep-groups": played(dts.Model(linear, dts.Bernoulli(), 5, GROUPS), clicks),
        "mle-groups": played(dts.Model(linear, dts.Bernoulli(), 5, GROUPS), clicks, method="paper"),
        "draws-each": played(dts.Model(networks, dts.Gaussian(), 5, "each"), spend),
    }


if __name__ == "__main__":
    folder, found = Path(sys.argv[1]), {}
    folder.mkdir()
    for name, agent in agents().items():
        agent.save(folder / f"{name}.safetensors")
        posterior = agent.posterior
        found[name] = {"method": str(posterior.method), "mean": posterior.mean().tolist()}
        found[name]["covariance"] = posterior.covariance().tolist()
    (folder / "expected.json").write_text(json.dumps(found) + "\n")
