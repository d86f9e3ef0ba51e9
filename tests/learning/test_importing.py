"""`prior_from_noise_predictor` against a plain DDPM sampler, and what it refuses."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.model.prior import fresh_draws

CURVE = np.cos((np.arange(1001) / 1000 + 0.008) / 1.008 * np.pi / 2) ** 2
BETAS = {
    "linear": np.linspace(1e-4, 0.02, 1000),
    "cosine": np.minimum(1 - CURVE[1:] / CURVE[:-1], 0.999),
}
KINDS = "noise", "clean", "velocity"
MIDDLE = np.array([0.3, -0.2])
ARM = np.array([0.8, 0.5])
HISTORY = dts.History([[1.0, 0.0], [0.5, 1.0], [1.0, -1.0]], [0, 1, 0], [0.9, 0.4, 0.2])


@functools.cache
def network(schedule, kind, xp=jnp, width=0.4):
    """The best predictor for two Gaussian clusters at MIDDLE ± ARM, of one point or a batch."""
    bars = np.cumprod(1 - BETAS[schedule])

    def predict(x, step):
        bar = xp.asarray(bars)[step]
        signal = xp.sqrt(bar)
        variance = bar * width**2 + 1 - bar
        side = xp.tanh(signal * (x - signal * MIDDLE) @ ARM / variance)
        cluster = MIDDLE + side[..., None] * ARM
        noise = xp.sqrt(1 - bar) * (x - signal * cluster) / variance
        clean = cluster + signal * width**2 * (x - signal * cluster) / variance
        velocity = signal * noise - xp.sqrt(1 - bar) * clean
        return {"noise": noise, "clean": clean, "velocity": velocity}[kind]

    return predict


def imported(predictor, schedule="linear", **options):
    options = {"levels": 10} | options
    return dts.prior_from_noise_predictor(predictor, BETAS[schedule], 2, 0.1, **options)


def reverse_step(x, output, bar, before, kind, clip, variance):
    """The mean and variance of the less noisy point, given x and a guess of the clean point."""
    clean = {
        "noise": (x - (1 - bar) ** 0.5 * output) / bar**0.5,
        "clean": output,
        "velocity": bar**0.5 * x - (1 - bar) ** 0.5 * output,
    }[kind]
    clean = clean if clip is None else clean.clip(-clip, clip)
    beta = 1 - bar / before
    mean = (before**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - before) * x) / (1 - bar)
    return mean, beta if variance == "large" else beta * (1 - before) / (1 - bar)


def sampler(schedule, kind, steps, clip, variance, count):
    """Each step's points, mean and variance from the noisiest down. The last mean is the draw."""
    rng = np.random.default_rng(0)
    bars = np.cumprod(1 - BETAS[schedule])[steps]
    x = rng.standard_normal((count, 2))
    for step, bar, before in list(zip(steps, bars, [1.0, *bars], strict=False))[::-1]:
        output = network(schedule, kind, np)(x, step)
        mean, noise = reverse_step(x, output, bar, before, kind, clip, variance)
        yield x, mean, noise
        x = mean + noise**0.5 * rng.standard_normal(x.shape)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("schedule", "levels", "clip", "variance"),
    [("linear", 10, None, "large"), ("cosine", [999, 800, 500, 200, 50, 3], 1.0, "small")],
)
def test_each_level_is_a_step_of_the_plain_sampler(schedule, levels, clip, variance, kind):
    options = {"levels": levels, "clip": clip, "variance": variance, "predicts": kind}
    prior = imported(network(schedule, kind), schedule, **options)
    steps = np.arange(0, 1000, 100) if levels == 10 else levels[::-1]
    expected = list(sampler(schedule, kind, steps, clip, variance, 256))[::-1]
    for level, (x, mean, noise) in enumerate(expected):
        with jax.enable_x64(True):
            assert_allclose(jax.vmap(prior.links[level])(x), mean, atol=1e-7)
        assert_allclose(prior.covariances[level], (noise if level else 0.1) * np.eye(2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schedule", "clip", "kind"),
    [("linear", None, "noise"), ("cosine", 1.5, "noise"), ("cosine", None, "velocity")],
)
def test_the_prior_has_the_moments_of_the_samplers_draws(schedule, clip, kind):
    count = 20_000
    prior = imported(network(schedule, kind), schedule, levels=50, predicts=kind, clip=clip)
    *_, (_, theirs, _) = sampler(schedule, kind, np.arange(0, 1000, 20), clip, "large", count)
    ours = fresh_draws(prior, 0, count)[1]
    first, second = (np.c_[x, x**2, x.prod(1)] for x in (ours, theirs))
    errors = np.sqrt((first.var(0) + second.var(0)) / count)
    assert (np.abs(first.mean(0) - second.mean(0)) < 4 * errors).all()


@pytest.mark.parametrize("schedule", BETAS)
@pytest.mark.parametrize(("kind", "stated"), [(a, b) for a in KINDS for b in KINDS if a != b])
def test_another_convention_is_refused_and_named(schedule, kind, stated):
    with pytest.raises(dts.InputError, match=f"predicts='{kind}'"):
        imported(network(schedule, kind), schedule, levels=50, predicts=stated)


@pytest.mark.parametrize("kind", KINDS)
def test_steps_of_another_schedule_are_refused(kind):
    right = network("linear", kind)
    bars = np.cumprod(1 - BETAS["linear"])[49::50]
    cases = [
        (right, 1 - bars / np.append(1, bars[:-1])),  # respaced, but given the steps 0 to 19
        (lambda x, step: right(x, 999 - step), BETAS["linear"]),
        (lambda x, step: right(x, 50 * step + 49), BETAS["linear"]),  # a table of 20 steps
    ]
    # A velocity that is read at the wrong steps is still that of some data, near N(0, 1).
    for predictor, betas in cases[2 if kind == "velocity" else 0 :]:
        with pytest.raises(dts.InputError, match="schedule that it was trained with"):
            dts.prior_from_noise_predictor(predictor, betas, 2, 0.1, levels=20, predicts=kind)


@pytest.mark.parametrize("reach", [6.0, np.inf])
def test_a_slight_error_is_refused_only_where_the_chain_magnifies_it(reach):
    def imperfect(x, step):  # far from its data, a trained network may no longer pull back
        return 0.98 * network("cosine", "noise")(x.clip(-reach, reach), step)

    to_the_last = np.linspace(0, 999, 40).round()
    with pytest.raises(dts.InputError, match=r"blow up.*clip="):
        imported(imperfect, "cosine", levels=to_the_last)
    imported(imperfect, "cosine", levels=to_the_last, clip=3)
    imported(imperfect, "cosine", levels=40)


def test_a_crude_predictor_that_ignores_its_step_is_accepted():
    betas = np.linspace(0.01, 0.5, 10)
    dts.prior_from_noise_predictor(lambda x, step: 0.5 * x, betas, 2, 0.1, variance="small")


def test_a_velocity_that_equals_its_input_at_one_step_is_not_taken_for_the_clean_point():
    bars = np.cumprod(1 - BETAS["linear"])

    def velocity(x, step):  # for N(0, 0.1²)
        bar = jnp.asarray(bars)[step]
        return 0.99 * jnp.sqrt(bar * (1 - bar)) * x / (0.01 * bar + 1 - bar)

    imported(velocity, predicts="velocity")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": 1001}, "at most 1000"),
        ({"levels": 2.5}, "levels must be a whole number"),
        ({"levels": [0, 1000]}, "steps from 0 to 999"),
        ({"levels": [999, 999]}, "different steps"),
        ({"levels": 2}, "ends at step 500"),
        ({"predicts": "epsilon"}, "predicts must be one of"),
        ({"clip": 0}, "clip must be"),
        ({"clip": (1, -1)}, "clip must be"),
        ({"clip": ([0, 0, 0], 1)}, "clip must be"),
        ({}, "pass batched=True"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(dts.InputError, match=message):
        imported(network("linear", "noise", np), **options)


def test_a_batched_function_of_the_wrong_shape_is_refused():
    with pytest.raises(dts.InputError, match=r"returned the shape \(2,\) for \(3, 2\)"):
        imported(lambda x, step: x[0], batched=True)


@pytest.mark.parametrize("embeds_the_step", [False, True])
def test_a_float32_network_has_values_and_gradients(embeds_the_step):
    with jax.enable_x64(False):
        layer = eqx.nn.Conv1d(1, 1, 1, key=jax.random.key(0))
    sds = np.sqrt(1 - np.cumprod(1 - BETAS["linear"]))

    def predict(x, step):  # for N(0, I)
        sd = jnp.asarray(sds)[step]
        units = x + jnp.sin(sd * jnp.arange(2.0)) if embeds_the_step else x
        return sd * x + 0 * layer(units[None])[0]

    links = imported(predict).links
    gain = np.sqrt((1 - sds[300] ** 2) / (1 - sds[200] ** 2))
    with jax.enable_x64(True):
        total = jax.jit(jax.value_and_grad(lambda x: links(3, x[None]).sum()))
        value, slope = total(ARM.copy())
    assert_allclose(np.append(value, slope), gain * np.array([ARM.sum(), 1, 1]), rtol=1e-5)


@functools.cache
def model(batched):
    predictor = network("cosine", "velocity", np if batched else jnp)
    options = {"predicts": "velocity", "clip": 2, "mean": [0.5, 0], "scale": [1, 2]}
    return dts.Model(imported(predictor, "cosine", batched=batched, **options), dts.Gaussian(), 2)


@pytest.mark.slow
def test_a_batched_function_gives_the_posterior_of_its_traceable_twin():
    batched, traced = (dts.fit(model(each), HISTORY).mean() for each in (True, False))
    assert_allclose(batched, traced, atol=1e-9)


@pytest.mark.slow
def test_large_batches_from_several_threads_do_not_hang():
    sds = np.sqrt(1 - np.cumprod(1 - BETAS["linear"]))
    options = {"levels": 20, "batched": True}
    prior = dts.prior_from_noise_predictor(
        lambda x, t: sds[t] * x, BETAS["linear"], 16, 0, **options
    )
    history = dts.History(np.eye(16)[:1], [0], [1.0])
    assert dts.fit(dts.Model(prior, dts.Gaussian(), 1), history, "reference").converged


def test_what_needs_a_batched_functions_gradient_says_so():
    for method in "nuts", "smc", dts.Nuts(collapsed=True):
        with pytest.raises(dts.InputError, match="gradients, which JAX cannot take"):
            dts.fit(model(True), HISTORY, method)
    with pytest.raises(dts.InputError, match="gradient of a predictor with batched=True"):
        jax.jacfwd(model(True).prior.links[0])(jnp.ones(2))


@pytest.mark.slow
def test_sharp_data_beyond_the_bounds_give_a_warning_with_no_gradient():
    predictor = network("cosine", "clean", np)
    options = {"levels": 10, "predicts": "clean", "clip": 1, "batched": True}
    prior = dts.prior_from_noise_predictor(predictor, BETAS["cosine"], 2, 0.0, **options)
    with pytest.warns(dts.AccuracyWarning, match="gradients"):
        dts.fit(dts.Model(prior, dts.Gaussian(1e-4), 1), dts.History(np.eye(2), [0, 0], [2, -2]))


@pytest.mark.slow
def test_compare_gives_a_verdict_with_no_gradient():
    assert dts.compare(model(True), HISTORY, ["auto"]).table.verdict.iloc[0] == "agrees"


@pytest.mark.slow
def test_an_agent_loads_with_its_batched_predictor_alone(tmp_path):
    agent = dts.Agent(model(True))
    agent.update([1.0, 0.5], 0, 1.0)
    agent.save(tmp_path / "agent")
    loaded = dts.Agent.load(tmp_path / "agent", predictor=network("cosine", "velocity", np))
    contexts = np.random.default_rng(0).normal(size=(20, 2))
    assert [loaded.select(x) for x in contexts] == [agent.select(x) for x in contexts]


def test_a_prior_loads_with_its_predictor_or_its_links_and_nothing_else(tmp_path):
    path = tmp_path / "prior"
    prior = model(False).prior
    prior.save(path)
    right = network("cosine", "velocity")
    for given in {"predictor": right}, {"links": list(prior.links)}:
        loaded = dts.DiffusionPrior.load(path, **given)
        assert_allclose(fresh_draws(loaded, 0, 64)[1], fresh_draws(prior, 0, 64)[1], atol=1e-12)
    dts.DiffusionPrior.load(path, predictor=lambda x, step: right(x, step).astype(jnp.float32))
    with pytest.raises(dts.InputError, match="Pass predictor="):
        dts.DiffusionPrior.load(path)
    for wrong in network("cosine", "velocity", width=0.41), lambda x: x:
        with pytest.raises(dts.InputError, match="different function"):
            dts.DiffusionPrior.load(path, predictor=wrong)

    dts.DiffusionPrior([np.eye(2)], [1.0, 1.0]).save(path)
    with pytest.raises(dts.InputError, match="no place for a predictor"):
        dts.DiffusionPrior.load(path, predictor=right)
