"""A small version of the study `own_histories`: an agent is judged on the history that it chose."""

import pytest

import pp_dts as dts
from validation.agent.own_histories import own_history


@pytest.mark.slow
def test_an_agents_posterior_agrees_with_the_reference_where_the_papers_differs():
    problem = dts.paper_problem("LN", "small", rounds=0)
    agent, history = own_history(problem, rounds=150, seed=0)

    def agents_own(model, history, draws, seed):
        return agent.posterior.sample(draws, seed)

    table = dts.compare(problem.model, history, [agents_own, "paper"]).table
    assert table.verdict.tolist() == ["agrees", "differs"]
