"""Acting on a posterior: the agent, the baselines, environments, simulation and the bound."""
