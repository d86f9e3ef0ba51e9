"""What lies behind an agent's choices, which no public call shows."""

import numpy as np

import pp_dts as dts
from pp_dts.inference.online.drawn import DrawnBelief


def chosen_by(agent: dts.Agent) -> np.ndarray:
    """Centres as the agent draws them for its choices."""
    belief = agent._engine().belief
    draws = belief.draw(np.random.default_rng(0), 20_000)
    return belief.draws.centres[draws] if isinstance(belief, DrawnBelief) else draws
