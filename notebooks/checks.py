"""The exercises' checks. Each tries an answer on problems of its own, and none holds a solution."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

import pp_dts as dts

Answer = Callable[..., Any]
CHECKS: dict[str, Callable[..., str]] = {}


class Mistake(Exception):
    """What is wrong with an answer, in words for its author."""


def check(number: str, *answers: Answer) -> None:
    """Say whether an exercise is unsolved, wrong or right. An answer's own errors are raised."""
    try:
        outcome = f"passed. {CHECKS[number](*answers)}"
    except NotImplementedError:
        outcome = "is not solved yet."
    except Mistake as mistake:
        outcome = f"is not right yet. {mistake}"
    print(f"Exercise {number} {outcome}")


def exercise(number: str) -> Callable[[Answer], Answer]:
    """Register a check, which raises a `Mistake` or returns what the answer agreed with."""
    return lambda function: CHECKS.setdefault(number, function)


def shaped(what: str, yours: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.asarray(yours, float)
    except (TypeError, ValueError):
        raise Mistake(f"{what} should be numbers of shape {shape}.") from None
    if values.shape != shape:
        raise Mistake(f"{what} should have the shape {shape}, not {values.shape}.")
    if not np.isfinite(values).all():
        raise Mistake(f"{what} should be finite. Does the function return its result?")
    return values


def close(what: str, yours: Any, right: Any, hint: str, within: Any = 1e-8) -> None:
    values = shaped(what, yours, np.shape(right))
    if (abs(values - right) > within).any():
        shown = (np.round(each, 3).tolist() for each in (right, values))
        raise Mistake("{} should be {}, not {}. {}".format(what, *shown, hint))


def counted(what: str, yours: Any, count: int) -> Any:
    if not hasattr(yours, "__len__") or len(yours) != count:
        raise Mistake(f"Return {count} things: {what}.")
    return yours


def table(comparison: dts.Comparison) -> str:
    columns = ["method", "verdict", "error", "spread_ratio"]
    return comparison.table[columns].round(2).to_string(index=False)


# No link is symmetric and no two covariances are alike, so that a slip of index or transpose shows.
W = [
    np.array([[1.0, 0.9], [-0.2, 0.7]]),
    np.array([[0.8, -0.7], [0.5, 0.9]]),
    np.array([[0.3, 1.1], [-0.9, 0.2]]),
]
SIGMA = [np.array([[0.5, 0.2], [0.2, 0.3]]), 0.1 * np.eye(2), np.diag([0.3, 0.8]), 2 * np.eye(2)]
K, NOISE = 4, 0.7


@functools.cache
def chain() -> tuple[dts.Model, dts.History, dts.Posterior]:
    """Three levels, and four actions of which the last is never played."""
    model = dts.Model(dts.DiffusionPrior(W, SIGMA), dts.Gaussian(NOISE), K)
    contexts = [[1, 0], [1, 0.5], [0.5, -0.4], [1, 0.2], [0.8, -0.3]]
    history = dts.History(contexts, [0, 0, 0, 1, 2], [2.1, 2.9, 0.2, 1.4, 3.0])
    return model, history, dts.fit(model, history, "exact")


@functools.cache
def nuts_on_chain() -> dts.Reference:
    return dts.fit(*chain()[:2], dts.Nuts(draws=3000))


def action_evidence() -> tuple[np.ndarray, np.ndarray]:
    each = [chain()[2].action_evidence(i) for i in range(K)]
    return np.array([e.precision for e in each]), np.array([e.information for e in each])


def one_level(mean: float, centre_variance: float, spread: float) -> dts.DiffusionPrior:
    return dts.DiffusionPrior([dts.Affine(np.eye(1), mean)], [spread, centre_variance])


@exercise("1.1")
def catalogue(draw_catalogue: Answer) -> str:
    variances, rng, draws = [0.5, 0.1, 2.0, 0.7], np.random.default_rng(0), 5000
    links = [functools.partial(np.matmul, matrix) for matrix in W]
    drawn = [draw_catalogue(links, variances, 3, 2, rng) for _ in range(draws)]
    theta = np.array([shaped("A catalogue", each, (3, 2)) for each in drawn])
    model = dts.Model(dts.DiffusionPrior(W, variances), dts.Gaussian(1.0), 3)
    alone = dts.fit(model).covariance()[0]
    for what, values, right, hint in (
        ("one action", theta[:, 0], alone, "Start at the top, and scale noise by √variance."),
        ("θ_0 − θ_1", theta[:, 0] - theta[:, 1], 2 * variances[0] * np.eye(2), "Share the centre."),
    ):
        error = np.sqrt((right**2 + np.outer(right.diagonal(), right.diagonal())) / draws)
        close(f"The second moment of {what}", values.T @ values / draws, right, hint, 4 * error)
    return "Your actions vary as the package's do, both alone and together."


@exercise("1.2")
def unplayed(unplayed_variance: Answer) -> str:
    for centre_variance, spread, known in ((4.0, 0.5, 0), (4.0, 0.5, 1), (2.0, 3.0, 5)):
        yours = unplayed_variance(centre_variance, spread, known)
        model = dts.Model(one_level(0, centre_variance, spread), dts.Gaussian(1e-6), 6)
        history = dts.History(np.ones((known, 1)), np.arange(known), np.zeros(known))
        right = dts.fit(model, history).covariance()[-1].item()
        what = f"unplayed_variance({centre_variance}, {spread}, {known})"
        close(what, yours, right, "Precisions add for the centre, and then variances add.")
    return "However many actions are known, an unplayed one keeps the variance Σ₁."


@exercise("2.1")
def evidence_goes_up(upward: Answer) -> str:
    yours = counted("a pair for each level", upward(*action_evidence(), W, SIGMA), len(W))
    for level, pair in enumerate(yours, 1):
        G, B = counted("G and B", pair, 2)
        right = chain()[2].evidence(level)
        hint = "See (8): cross Σ₁ before adding." if level == 1 else "See (9), and its indices."
        close(f"G of ψ_{level}", G, right.precision, hint)
        close(f"B of ψ_{level}", B, right.information, hint)
    return "Your evidence is the package's at all three levels."


@exercise("2.2")
def draws_come_down(upward: Answer, downward: Answer) -> str:
    G_hat, B_hat = action_evidence()
    evidence, rng = upward(G_hat, B_hat, W, SIGMA), np.random.default_rng(0)
    drawn = [downward(G_hat, B_hat, evidence, W, SIGMA, rng) for _ in range(6000)]
    theta = np.array([shaped("A draw", each, (K, 2)) for each in drawn])

    def yours(*_: Any) -> xr.Dataset:
        return xr.Dataset({"theta": (("chain", "draw", "action", "feature"), theta[None])})

    methods = [yours, "exact"]
    comparison = dts.compare(*chain()[:2], methods, draws=len(theta), reference=nuts_on_chain())
    verdict, reason = comparison.table.loc[0, ["verdict", "reason"]]
    if verdict != "agrees":
        raise Mistake(f"Against NUTS: {reason}.\n{table(comparison)}")
    return f"Your sampler agrees with NUTS.\n{table(comparison)}"


@exercise("2.3")
def lemma(carriers: Answer) -> str:
    posterior = chain()[2]
    levels = [posterior.conditional(level) for level in range(1, len(W) + 1)]
    for action in (0, K - 1):
        yours = carriers(posterior.action_conditional(action).gain, [c.gain for c in levels], W)
        for k, P in enumerate(shaped("The matrices", yours, (len(W), 2, 2))):
            term, right = P @ levels[k].covariance @ P.T, posterior.covariance_terms(action)[k + 1]
            close(f"The term of ψ_{k + 1}", term, right, "Gains and links take turns.")
    return "Your terms are the package's, for a played action and an unplayed one."


@exercise("3.1")
def rank(likelihood_rank: Answer) -> str:
    history, rng = chain()[1], np.random.default_rng(0)
    for _ in range(5):
        catalogues = rng.normal(1, 1, (100, K, 2))
        yours = likelihood_rank(history, NOISE, catalogues[0], catalogues[1:])
        scores = np.einsum("nd,mnd->mn", history.contexts, catalogues[:, history.actions])
        order = stats.rankdata(-np.linalg.norm(scores - history.rewards, axis=1))
        close("The rank", yours, order[0] - 1, "Count the draws that fit worse than the truth.")
    return "That is the rank which exposes a sampler that ignores the data."


@exercise("3.2")
def too_sure(overconfident: Answer) -> str:
    model, history, _ = chain()
    drawn = overconfident(model, history, 4000, 0)
    if not isinstance(drawn, xr.Dataset):
        raise Mistake("Return a Dataset that holds theta, as `sample` does.")
    comparison = dts.compare(model, history, [overconfident], reference="exact")
    row = comparison.table.iloc[0]
    close("The error of the means", row.error, 0.0, "Shrink towards the mean, not zero.", 0.1)
    close("The ratio of widths", row.spread_ratio, 0.7, "Scale each draw's distance.", 0.05)
    return f"Its means are right, and still it is caught.\n{table(comparison)}"


@exercise("4.1")
def ep_site(site: Answer) -> str:
    for mean, variance, click in ((0.0, 4.0, 1), (1.5, 2.0, 0), (-1.0, 0.5, 1)):
        yours = site(mean, variance, click)
        model = dts.Model(one_level(mean, variance / 2, variance / 2), dts.Bernoulli(), 1)
        right = dts.fit(model, dts.History([[1.0]], [0], [click])).action_evidence(0)
        pair, hint = [right.precision.item(), right.information.item()], "Divide the prior out."
        close(f"site({mean}, {variance}, {click})", yours, pair, hint, 0.005)
    return "Your sites are those of the package's EP."


@exercise("4.2")
def line(straight_line: Answer) -> str:
    # Quantiles of N(1, 1/4) stand in for draws, so that the moments have closed forms.
    psi = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000, 1, 0.5)
    for what, link, right in (
        ("3ψ − 1", lambda psi: 3 * psi - 1, [3, -1, 0]),
        ("ψ²", np.square, [2, -3 / 4, 1 / 8]),
    ):
        hint = "Give the slope, the intercept and the residual's variance."
        close(f"The line for {what}", straight_line(link, psi), right, hint, 0.002)
    return "A straight link leaves no residual, and there `moments` is exact."


@exercise("5.1")
def thompson(chances: Answer) -> str:
    model, history, posterior = chain()
    contexts, draws = np.array([[1, 0.3], [1, -0.6], [0.6, 0.4], [0.9, 0]]), 20_000
    yours = chances(posterior.sample(draws).theta.values[0], contexts)
    right = dts.Agent(model, history=history).propensities(contexts, errors=True)
    p, error = right.propensity.to_numpy(), right.standard_error.to_numpy()
    within = 4 * np.sqrt(p * (1 - p) / draws + error**2)
    close("The chances", yours, p, "Score each action in its own context.", within)
    return "They are an `Agent`'s propensities, within Monte Carlo error."


@exercise("5.2")
def at_random(random_regret: Answer) -> str:
    for actions, spread in ((5, 0.25), (40, 4.0)):
        yours = random_regret(actions, spread, np.random.default_rng(0))
        model = dts.Model(dts.DiffusionPrior(W[:1], [spread, 9.0]), dts.Gaussian(1.0), actions)
        world = dts.Environment(model, "shared", pool=[[1, 0], [0, 1], [-1, 0], [0, -1]])
        row = dts.simulate(world, ["uniform"], rounds=50, runs=200).table.iloc[0]
        what, hint = f"With K = {actions} and Σ₁ = {spread}, the regret", "Σ₁ is a variance."
        close(what, yours, row.regret / 50, hint, 4 * row.standard_error / 50)
    return "You predicted `simulate` without knowing anything about the centre."


@exercise("6.1")
def seen(seen_directions: Answer) -> str:
    rng = np.random.default_rng(0)
    contexts = np.vstack([rng.normal(size=(8, 3)), np.ones((4, 3))])
    history = dts.History(contexts, [0] * 5 + [1] * 2 + [3] + [4] * 4, np.zeros(12))
    yours = seen_directions(history)
    posterior = dts.fit(
        dts.Model(dts.DiffusionPrior([np.eye(3)], [1, 1]), dts.Gaussian(), 6), history
    )
    variances = [np.linalg.eigvalsh(posterior.action_conditional(i).covariance) for i in range(6)]
    right = np.sum(np.array(variances) < 1 - 1e-9)
    close("The count", yours, right, "One action has more than d rows, and one repeats a row.")
    return "In every other direction, an action given the centre keeps its prior."


@exercise("6.2")
def temperature(first_temperature: Answer) -> str:
    for scale in (3, 3000):
        log_likelihoods = -scale * np.random.default_rng(0).chisquare(5, 2000) - 5000
        power = shaped("The power", first_temperature(log_likelihoods), ())
        share = 1 / np.sum(special.softmax(power * log_likelihoods) ** 2) / len(log_likelihoods)
        close("At your power, the share of draws left", share, 0.5, "Search more finely.", 0.01)
    return "The sharper the likelihood, the smaller the step, and the more steps SMC needs."


@exercise("6.3")
def evidence(log_evidence: Answer) -> str:
    model, history, _ = chain()
    yours = log_evidence(history, W, SIGMA, NOISE)
    right, rows = 0.0, (history.contexts, history.actions, history.rewards)
    for t, (x, action, y) in enumerate(zip(*rows, strict=True)):  # each reward, given those before
        before = dts.fit(model, dts.History(*(column[:t] for column in rows)))
        variance = x @ before.covariance()[action] @ x + NOISE**2
        right += stats.norm.logpdf(y, x @ before.mean()[action], np.sqrt(variance))
    close("The log evidence", yours, right, "Only rewards of one action share its own noise Σ₁.")
    return "It is what the recursion gives, predicting one reward at a time."


@exercise("7.1")
def pooling(shrunk: Answer) -> str:
    for rewards, centre, spread, sigma in (([3.0], 1.0, 0.5, 2.0), ([3.0, 5.0, 1.0], -1, 4.0, 0.5)):
        yours, n = shrunk(np.array(rewards), centre, spread, sigma), len(rewards)
        model = dts.Model(one_level(centre, 0.0, spread), dts.Gaussian(sigma), 1)
        right = dts.fit(model, dts.History(np.ones((n, 1)), [0] * n, rewards)).mean().item()
        close("The posterior mean", yours, right, "Weigh the centre and the data by precision.")
    return "The fewer rewards an action has, the further it is pulled towards the centre."


@exercise("7.2")
def off_policy(policy_values: Answer) -> str:
    rng, n, logging = np.random.default_rng(0), 2000, np.array([0.5, 0.3, 0.2])
    actions = rng.choice(3, n, p=logging)
    rewards, policy = rng.normal(actions), rng.dirichlet([1, 1, 2], n)
    predictions = rng.normal([0, 1, 2], 0.5, (n, 3))
    yours = policy_values(actions, rewards, logging[actions], policy, predictions)
    frame = pd.DataFrame({"action": actions, "reward": rewards, "p": logging[actions]})
    log = dts.read_log(frame, action="action", reward="reward", propensity="p")
    right = dts.evaluate(policy, log, predictions=predictions).table.value
    names = ("ips", "snips", "dr")
    for name, value in zip(names, counted("ips, snips and dr", yours, 3), strict=True):
        close(name, value, right[name], "Weigh a row by the two probabilities of its own action.")
    return "All three are those of `evaluate`."


@exercise("8.1")
def reverse_step(reverse_mean: Answer) -> str:
    betas, noisy = np.array([0.2, 0.5, 0.9]), np.array([0.7, -1.2])
    bars = np.cumprod(1 - betas)
    prior = dts.prior_from_noise_predictor(lambda x, step: 0.9 * x + 0.1, betas, 2, 0.0)
    for step in 1, 2:
        guess = (noisy - np.sqrt(1 - bars[step]) * (0.9 * noisy + 0.1)) / np.sqrt(bars[step])
        yours, right = (
            reverse_mean(noisy, guess, bars[step], bars[step - 1]),
            prior.links[step](noisy),
        )
        close("The mean", yours, np.asarray(right), "1 - β is the ratio of the two ᾱ.", 1e-5)
    return "It is the link that `prior_from_noise_predictor` makes."


@exercise("8.2")
def shared_draws(weights: Answer) -> str:
    rng, spread = np.random.default_rng(0), np.array([[0.5, 0.2], [0.2, 0.3]])
    centres, history = (
        rng.normal(size=(4, 2)),
        dts.History(rng.normal(size=(3, 2)), [0] * 3, [1, 0, 2]),
    )
    priors = [
        dts.DiffusionPrior([dts.Affine(np.eye(2), centre)], [spread, 0.0]) for centre in centres
    ]
    fits = [dts.fit(dts.Model(prior, dts.Gaussian(1.5), 1), history) for prior in priors]
    yours = weights(centres, history.contexts, history.rewards, spread, 1.5)
    right = special.softmax([posterior.log_evidence for posterior in fits])
    close("The weights", yours, right, "An action's rewards share its θ, so they are correlated.")
    return "Each is in proportion to the evidence that `fit` finds under that centre."
