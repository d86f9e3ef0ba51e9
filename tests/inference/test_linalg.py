import re

import jax
import jax.numpy as jnp
import numpy as np
from pp_dts.inference.grouping import group

import pp_dts as dts
from pp_dts.inference.chain.moments import match
from pp_dts.inference.solve import gather, solve
from pp_dts.learning.marginal import terms
from pp_dts.model.model import observe
from pp_dts.model.tracing import key_from
from tests.examples import problem


def batched_calls(function, *arguments):
    text = jax.jit(jax.vmap(function)).lower(*arguments).as_text()
    return re.findall(r'@lapack_\w+.*num_batch_dims = "[1-9]', text)


def test_no_lapack_call_is_batched_since_two_at_once_can_hang():
    model, history = problem("NN")
    groups, matched = group(observe(model, history))[0], match(model.prior)[0]

    def everything(rewards):
        results = []
        for method in (dts.Method("ep", "particles"), dts.Method("mle", "identity")):
            rows = groups._replace(rewards=rewards)
            evidence = gather(model.prior, model.reward, matched, rows, method)[0]
            results.append(solve(model.prior, matched, evidence, key_from(0), method))
        return results, terms(evidence, np.eye(3), 1.0)

    with jax.enable_x64(True):
        assert batched_calls(jnp.linalg.qr, np.ones((2, 3, 3)))
        assert not batched_calls(everything, np.stack([groups.rewards] * 2))
