"""The default's one Σ_1 against full Bayes: NUTS on the program, with the same prior on Σ_1 and σ.

The logs are those of `differences`, and so is what is compared.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import pp_dts as dts
from pp_dts.learning.standard import coordinates
from pp_dts.model.rewards import FAMILIES, is_gaussian
from pp_dts.reference.diagnostics import diagnose
from validation import record, spread
from validation.differences import differences, simulated

CHAINS, DRAWS = 4, 1500


def full_model(model: dts.Model, log: dts.History) -> None:
    """`WeakPrior`'s Σ_1 and σ, for an intercept and at most one slope, around the program."""
    learned = model.prior.learned
    assert learned is not None
    own = coordinates(learned, learned.varies)
    scales = own.typical
    root = numpyro.sample("intercept_sd", dist.HalfCauchy(scales[0])) * jnp.eye(1)
    if len(scales) > 1:
        common = numpyro.sample("common", dist.HalfCauchy(scales[1]))
        sds = jnp.array([root[0, 0], common * numpyro.sample("slope_sd", dist.HalfCauchy(1.0))])
        root = sds[:, None] * numpyro.sample("correlation", dist.LKJCholesky(2, 1.0))
    root, family = learned.unit * own.basis @ root, model.reward
    if is_gaussian(family):
        family = dts.Gaussian(numpyro.sample("sigma", dist.HalfCauchy(learned.unit)))
    prior = dts.DiffusionPrior(model.prior.links, [root @ root.T, model.prior.covariances[1]])
    dts.program(dts.Model(prior, family, model.actions), log, centred=False)


def one(family: str, actions: int, size: str, seed: int) -> list[dict[str, Any]]:
    """Errors are in full Bayes's standard deviations. There are none if it has not converged."""
    log, _ = simulated(family, actions, size, seed)
    model = dts.empirical_bayes(log, FAMILIES[family]()).model
    with jax.enable_x64(True):
        kernel = numpyro.infer.NUTS(full_model, target_accept_prob=0.98)
        sizes = {"num_warmup": 1000, "num_samples": DRAWS, "num_chains": CHAINS}
        mcmc = numpyro.infer.MCMC(kernel, **sizes, chain_method="vectorized", progress_bar=False)
        mcmc.run(jax.random.key(seed), model, log, extra_fields=["diverging"])
    truth = differences(np.asarray(mcmc.get_samples(group_by_chain=True)["theta"]))
    faults = diagnose(truth, int(mcmc.get_extra_fields()["diverging"].sum())).faults()
    row: dict[str, Any] = {"family": family, "actions": actions, "size": size, "seed": seed}
    row |= {"varying": model.prior.dim, "faults": "; ".join(faults)}
    mean, sd = truth.mean((0, 1)), truth.std((0, 1))
    for estimate in () if faults else ("posterior", "reml"):
        own = dts.empirical_bayes(log, FAMILIES[family](), estimate=estimate).model
        draws = differences(dts.fit(own, log, "fast").sample(20_000)["theta"].to_numpy()[0])
        row[f"{estimate}_error"] = np.abs((draws.mean(0) - mean) / sd).mean()
        row[f"{estimate}_width"] = (draws.std(0) / sd).mean()
    return [row]


PLAN = [
    (family, actions, "thin", seed)
    for family in ("gaussian", "bernoulli")
    for actions, seed in ((5, 0), (5, 1), (5, 2), (20, 1))
]

if __name__ == "__main__":
    record("full_bayes", spread(one, PLAN))
