"""Whatever is done to an agent, it believes what `fit` does of the equivalent history."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import pp_dts as dts
from pp_dts.agent import memory
from tests.examples import problem
from tests.oracles import sd

SEEDS = st.integers(0, 2**32)
WEIGHTS = [1.0, 1.0, 1.0, 0.0, 0.25, 3.0]


class Life(RuleBasedStateMachine):
    """The history names each action by a number of its own, and keeps those that were removed."""

    def __init__(self, setting, method, tolerance):
        super().__init__()
        self.base, self.method, self.tolerance = problem(setting)[0], method, tolerance
        self.agent = dts.Agent(self.base, method)
        self.numbers, self.ever = {label: label for label in range(6)}, 6
        self.rows = np.zeros((0, 6))  # context, number, reward and weight

    @rule(seed=SEEDS, count=st.integers(0, 25), batch=st.booleans(), choose=st.booleans())
    def update(self, seed, count, batch, choose):
        rng, labels = np.random.default_rng(seed), list(self.numbers)
        contexts = rng.uniform(-1, 1, (count, 3)) * (rng.random((count, 3)) < 0.8)
        actions = [labels[i] for i in rng.integers(len(labels), size=count)]
        columns = contexts, actions, rng.integers(2, size=count), rng.choice(WEIGHTS, count)
        for given in [columns] if batch else zip(*columns, strict=True):
            self.agent.update(*given)
            assert not choose or self.agent.select(np.ones(3)) in labels
        numbers = [self.numbers[label] for label in actions]
        self.rows = np.vstack([self.rows, np.column_stack([contexts, numbers, *columns[2:]])])

    @precondition(lambda self: len(self.numbers) < 12)
    @rule(labels=st.lists(st.sampled_from([*range(8), *"abcde", "0"]), max_size=4, unique=True))
    def add(self, labels):
        labels = [label for label in labels if label not in self.numbers]
        self.agent.add_actions(labels)
        self.numbers.update(zip(labels, range(self.ever, self.ever + 4), strict=False))
        self.ever += len(labels)

    @precondition(lambda self: len(self.numbers) > 5)
    @rule(data=st.data())
    def remove(self, data):
        most = len(self.numbers) - 5
        labels = data.draw(st.lists(st.sampled_from(list(self.numbers)), min_size=1, max_size=most))
        self.agent.remove_actions(labels)
        self.numbers = {label: n for label, n in self.numbers.items() if label not in labels}

    @rule(factor=st.sampled_from([0.9, 0.5, 1.0, 1e-3, 1e-200, 0.0]))
    def forget(self, factor):
        self.agent.forget(factor)
        self.rows[:, -1] *= factor

    @rule(how=st.sampled_from(["file", "pickle", "copy", "deepcopy"]))
    def replace_by_a_twin(self, how):
        old = self.agent
        if how == "file":
            with tempfile.TemporaryDirectory() as folder:
                old.save(Path(folder) / "agent")
                self.agent = dts.Agent.load(Path(folder) / "agent")
        else:
            self.agent = (
                pickle.loads(pickle.dumps(old)) if how == "pickle" else getattr(copy, how)(old)
            )
        contexts = np.random.default_rng(0).normal(size=(10, 3))
        assert [self.agent.select(x) for x in contexts] == [old.select(x) for x in contexts]

    @invariant()
    def equals_fit(self):
        model = dts.Model(self.base.prior, self.base.reward, self.ever)
        fit = dts.fit(model, dts.History(self.rows[:, :3], *self.rows[:, 3:].T), self.method)
        ours, numbers = self.agent.posterior, list(self.numbers.values())
        assert list(self.agent.model.actions) == list(self.numbers)
        assert self.agent.rounds == len(self.rows)
        scale = sd(fit)[numbers]
        assert np.abs((ours.mean() - fit.mean(numbers)) / scale).max() < self.tolerance
        gaps = (ours.covariance() - fit.covariance(numbers)) / scale[:, None] / scale[..., None]
        assert np.abs(gaps).max() < 2 * self.tolerance

        # The choices rest on the same centre, which the posterior works out separately.
        centre = self.agent._engine().belief.centre.moments
        assert np.allclose(np.array(centre.mean), ours.parts[0].centre.mean, atol=1e-7)


@pytest.mark.parametrize(
    ("setting", "method", "tolerance", "lives"),
    [("LL", "auto", 5e-10, 40), ("LN", "fast", 0.2, 10), ("LP", "paper", 1e-6, 5)],
)
@pytest.mark.filterwarnings("ignore:The label .* is now two actions")
@pytest.mark.slow
def test_an_agent_equals_fit_after_every_step(setting, method, tolerance, lives, monkeypatch):
    monkeypatch.setattr(memory, "LONG_WAIT", 64)  # so that short lives outgrow it
    run_state_machine_as_test(
        lambda: Life(setting, method, tolerance),
        settings=settings(
            max_examples=lives,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
