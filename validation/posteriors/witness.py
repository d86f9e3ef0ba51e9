"""An outside witness: BlackJAX's NUTS on the plain program, with none of our sampling code.

"auto" and the reference share kernels, so their agreeing proves less than this does. Run it with
`--group studies`. The witness is judged by ArviZ, and gives no verdict unless it has converged.
"""

from typing import Any

import arviz as az
import blackjax
import jax
import numpy as np
import xarray as xr
from numpyro.infer.util import initialize_model

import pp_dts as dts
from pp_dts.checks.scores import score_part, standardise
from pp_dts.model.problems import SETTINGS, uniform_history, unit_gain_prior
from tests.cases import awkward
from validation import record, spread

CHAINS, WARMUP, DRAWS = 4, 1000, 5000
TOLERANCE = 0.1  # that of `compare`


def witness(model: dts.Model, history: dts.History) -> tuple[np.ndarray, dict[str, Any]]:
    """Draws of the centre and θ, (draws, coordinates), and their diagnostics."""
    starts, potential, constrain, _ = initialize_model(
        jax.random.split(jax.random.key(0), CHAINS), dts.program, model_args=(model, history)
    )

    def log_density(position: Any) -> jax.Array:
        return -potential(position)

    def chain(inputs: Any) -> Any:
        warming, sampling = jax.random.split(inputs[0])
        warmup = blackjax.window_adaptation(
            blackjax.nuts, log_density, False, target_acceptance_rate=0.95
        )
        (state, settings), _ = warmup.run(warming, inputs[1], WARMUP)
        kernel = blackjax.nuts(log_density, **settings)

        def step(state: Any, key: jax.Array) -> Any:
            state, info = kernel.step(key, state)
            return state, (constrain(state.position), info.is_divergent)

        return jax.lax.scan(step, state, jax.random.split(sampling, DRAWS))[1]

    sites, divergent = jax.lax.map(chain, (jax.random.split(jax.random.key(1), CHAINS), starts.z))
    values = np.dstack([sites["centre"], sites["theta"].reshape(CHAINS, DRAWS, -1)])
    draws = xr.Dataset({"x": (("chain", "draw", "coordinate"), values)})
    found = {"r_hat": float(az.rhat(draws)["x"].max()), "ess": float(az.ess(draws)["x"].min())}
    return values.reshape(CHAINS * DRAWS, -1), found | {"divergences": int(divergent.sum())}


def judge(name: str, model: dts.Model, history: dts.History) -> list[dict[str, Any]]:
    """Each method's errors in the witness's standard deviations, and the verdict on them."""
    with jax.enable_x64(True):
        truth, found = witness(model, history)
    converged = found["r_hat"] < 1.01 and found["ess"] >= 400 and not found["divergences"]
    rows = []
    for method in ("reference", "auto", "paper"):
        posterior = dts.fit(model, history, method)
        draws = posterior.sample(4000).isel(chain=0)
        ours = np.hstack([draws["centre"], draws["theta"].to_numpy().reshape(4000, -1)])
        pair = standardise(ours, truth, np.abs(truth).max(0))
        scores = score_part(*pair, np.random.default_rng(0), 20)
        del scores["worst mean"]
        verdict = "agrees" if all(s.high <= TOLERANCE for s in scores.values()) else "inconclusive"
        verdict = "differs" if any(s.low > TOLERANCE for s in scores.values()) else verdict
        about = {"problem": name, "method": method, "ran": str(posterior.method)}
        errors = {measure: score.estimate for measure, score in scores.items()}
        rows.append(about | found | ({"verdict": verdict} | errors if converged else {}))
    return rows


def of_setting(setting: str) -> tuple[dts.Model, dts.History]:
    """A problem of the size that `pp-dts validate` judges."""
    prior = unit_gain_prior(0, 3, 2, linear=setting[0] == "L")
    model = dts.Model(prior, dts.Gaussian() if setting[1] == "L" else dts.Bernoulli(), 20)
    return model, uniform_history(model, 120, 0, tried=15)


def refined() -> dict[str, tuple[dts.Model, dts.History]]:
    """Two on which "fast" has a doubt."""
    model = dts.Model(awkward.linear_prior(1.0, 10.0), dts.Bernoulli(), awkward.ACTIONS)
    contexts = np.random.default_rng(0).uniform(-1, 1, (60, 3))
    groups, actions = np.eye(3)[np.arange(60) % 3], np.arange(60) % 5
    return {
        "separable": (model, dts.History(contexts, actions, contexts[:, 0] > 0)),
        "no clicks": (model, dts.History(groups, actions, np.arange(60) % 6 == 0)),
    }


def one(name: str) -> list[dict[str, Any]]:
    """A setting, or one of the `refined` problems."""
    return judge(name, *(of_setting(name) if name in SETTINGS else refined()[name]))


if __name__ == "__main__":
    record("witness", spread(one, [(name,) for name in (*SETTINGS, *refined())]))
