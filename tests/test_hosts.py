"""Inside a program that forks, or that has made JAX strict."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import pp_dts as dts
from tests.examples import Binomial, problem

FORK = """
import os, signal, threading, jax.numpy as jnp, numpy as np, pp_dts as dts
def model(link):
    return dts.Model(dts.DiffusionPrior([link], [1.0, 1.0], 2), dts.Bernoulli(), 3)
linear, bent = dts.Agent(model(np.eye(2))), dts.Agent(model(jnp.tanh), "paper")
bent.select([1, 0])
holder = threading.Thread(target=linear._lock.acquire)
holder.start(), holder.join()
if os.fork():
    raise SystemExit(os.wait()[1] != 0)
signal.alarm(60)
for _ in range(40):
    linear.update([1, 0], linear.select([1, 0]), linear.rounds % 2)
linear.posterior.sample(2)
print(linear.rounds)
calls = [lambda: bent.select([1, 0]), lambda: model(jnp.sin)]
for call in [*calls, lambda: dts.fit(linear.model, None, "reference")]:
    try:
        call()
    except RuntimeError as error:
        print("'spawn'" in str(error), flush=True)
os._exit(0)
"""


@pytest.mark.slow
def test_a_forked_child_plays_on_and_is_told_where_it_would_need_jax():
    said = subprocess.check_output([sys.executable, "-W", "ignore", "-c", FORK], text=True)
    assert said.split() == ["40", *["True"] * 3]


@pytest.mark.parametrize("family", [dts.Bernoulli(), Binomial(3)], ids=repr)
def test_strict_settings_change_nothing(family):
    def everything():
        model, history = problem("NN", rounds=20)
        agent = dts.Agent(dts.Model(model.prior, family, 6), "fast", history=history)
        agent.update(np.ones(3), agent.select(np.ones(3)), 1)
        return [*agent.propensities(np.ones(3)), *agent.posterior.sample(1).theta.values.ravel()]

    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.transfer_guard("disallow"),
        jax.debug_nans(True),
    ):
        strict = everything()
    assert strict == everything()
