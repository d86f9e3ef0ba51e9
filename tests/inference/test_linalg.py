import re

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.inference.chain.moments import match
from pp_dts.inference.chain.particles import twist
from pp_dts.inference.online.ledger import lift
from pp_dts.inference.recursion import Evidence, pool
from pp_dts.model.tracing import key_from
from tests.examples import problem


def batched_calls(function, *arguments):
    text = jax.jit(function).lower(*arguments).as_text()
    return re.findall(r'@lapack_\w+.*num_batch_dims = "[1-9]', text)


def test_no_lapack_call_is_batched_since_two_at_once_can_hang():
    prior = problem("NN")[0].prior
    matched, root = match(prior)[0], prior.roots[0]

    def everything(blocks):
        actions = Evidence.of(blocks)
        particles = twist(key_from(0), prior, matched, pool(actions, root)[0], 64)
        return particles, jax.vmap(lift, (0, None))(blocks, root)

    with jax.enable_x64(True):
        assert batched_calls(jnp.linalg.qr, np.ones((2, 3, 3)))
        assert not batched_calls(everything, np.ones((2, 3, 4)))
