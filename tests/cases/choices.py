"""What lies behind an agent's choices, which no public call shows."""

import numpy as np

import pp_dts as dts


def chosen_by(agent: dts.Agent) -> np.ndarray:
    """Centres as the agent draws them for its choices."""
    belief, _, runs = agent._engine()
    draws = belief.draw(np.random.default_rng(0), 20_000)
    return runs.state.centre[draws] if runs and draws.ndim == 1 else draws
