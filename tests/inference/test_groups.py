import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from numpyro.infer import Predictive
from numpyro.infer.util import log_density

import pp_dts as dts
from pp_dts.inference.chain import particles
from pp_dts.model import program
from tests.four_modes import GROUPS, LABELS, LINEAR, assert_right, history, modes, truth

BOTH = pytest.mark.parametrize("groups", ["each", GROUPS], ids=["each", "labelled"])


def apart(model, data):
    """Each group's actions, as a model of their own, with their history."""
    groups = np.array(LABELS if model.groups == "each" else model.groups, object)
    for group in dict.fromkeys(groups):
        members = np.flatnonzero(groups == group)
        labels = [LABELS[i] for i in members]
        rows = np.isin(data.actions, labels)
        own = dts.History(data.contexts[rows], data.actions[rows], data.rewards[rows])
        yield members, dts.Model(model.prior, model.reward, labels), own


def one_chain(model, history, draws, seed):
    """A sampler that overlooks the groups."""
    shared = dts.Model(model.prior, model.reward, model.actions)
    return dts.fit(shared, history, dts.Method(chain="moments")).sample(draws, seed)[["theta"]]


@BOTH
@pytest.mark.slow
def test_the_grouped_program_is_the_product_of_each_groups_own(groups):
    model = dts.Model(modes(), dts.Bernoulli(), LABELS, groups)
    data, rng = history(model), np.random.default_rng(0)
    parts = list(apart(model, data))
    theta, psi = rng.normal(size=(5, 2)), rng.normal(size=(len(parts), 2))
    with jax.enable_x64(True):
        whole = log_density(dts.program, (model, data), {}, {"theta": theta, "psi_1": psi})[0]
        each = [
            log_density(dts.program, given, {}, {"theta": theta[members], "psi_1": own})[0]
            for own, (members, *given) in zip(psi, parts, strict=True)
        ]
        assert_allclose(whole, sum(each), rtol=1e-12)


@BOTH
@pytest.mark.slow
def test_the_exact_posterior_is_that_of_separate_fits(groups):
    model = dts.Model(LINEAR, dts.Gaussian(0.5), LABELS, groups)
    posterior, log_evidence = dts.fit(model, data := history(model)), 0.0
    for members, *given in apart(model, data):
        own = dts.fit(*given)
        assert_allclose(posterior.mean()[members], own.mean(), atol=1e-12)
        assert_allclose(posterior.covariance()[members], own.covariance(), atol=1e-12)
        log_evidence += own.log_evidence
    assert_allclose(posterior.log_evidence, log_evidence)
    assert_allclose(posterior.mean(["c", "a", "c"]), posterior.mean()[[2, 0, 2]])
    assert_allclose(posterior.covariance_terms("b").sum(0), posterior.covariance()[1])
    table = dts.compare(model, data, ["auto"], reference="exact").table
    assert table.verdict[0] == "agrees"


@BOTH
@pytest.mark.parametrize("family", [dts.Gaussian(), dts.Bernoulli(), dts.Poisson()], ids=repr)
def test_auto_is_right_and_runs_no_chain_for_a_group(groups, family, monkeypatch):
    monkeypatch.setattr(particles, "_sweep", None)
    model = dts.Model(modes(), family, LABELS, groups)
    posterior = dts.fit(model, data := history(model, 12))
    mean, sd, log_evidence = truth(model, data)
    assert_right(posterior, mean, sd)
    assert abs(posterior.log_evidence - log_evidence) < 0.2
    assert posterior.method.chain == "draws"


def test_evidence_too_sharp_for_the_shared_draws_gets_particles():
    prior = dts.DiffusionPrior([lambda psi: psi + 0 * psi**2], [1e-5, 1.0], dim=2)
    twin = dts.DiffusionPrior([np.eye(2)], [1e-5, 1.0])
    data = dts.History([[1, 0], [0, 1], [1, 1]], [0, 0, 1], [1.0, -2.0, 0.5], [1e5, 1e5, 1])
    posterior = dts.fit(dts.Model(prior, dts.Gaussian(), 3, "each"), data)
    exact = dts.fit(dts.Model(twin, dts.Gaussian(), 3, "each"), data)
    assert [posterior.group(i).method.chain for i in range(3)] == ["particles", "draws", "draws"]
    assert_right(posterior, exact.mean(), np.sqrt(np.diagonal(exact.covariance(), 0, 1, 2)))
    with pytest.warns(dts.AccuracyWarning, match="In the group 0: The particles are worth only"):
        dts.fit(posterior.model, data, dts.Method(chain="draws"))


def test_separable_clicks_are_reweighed_by_their_true_likelihood():
    model = dts.Model(modes(), dts.Bernoulli(), 2, "each")
    data = dts.History([[6, 0]] * 3 + [[4, 4]] * 3, [0] * 6, [1] * 6)
    with pytest.warns(dts.AccuracyWarning, match="In the group 0: EP is outside"):
        dts.fit(model, data, "fast")
    posterior, (mean, sd, log_evidence) = dts.fit(model, data), truth(model, data)
    assert posterior.method.refine and abs(posterior.log_evidence - log_evidence) < 0.1
    assert_right(posterior, mean, sd)
    assert_allclose(posterior.sample(4000).theta.std(["chain", "draw"]), sd, rtol=0.1)


@pytest.mark.parametrize("method", ["auto", "paper", dts.Method(chain="particles")], ids=str)
def test_draws_are_tied_within_a_group_and_independent_between_groups(method):
    model = dts.Model(modes(), dts.Gaussian(3.0), [*LABELS, "f", "g"], [*GROUPS, "y", "z"])
    draws = dts.fit(model, history(model, 3), method).sample(2000)
    assert draws.centre.dims == ("chain", "draw", "group", "feature")
    assert draws.psi.shape == (1, 2000, 4, 1, 2) and list(draws.group) == ["x", 7, "z", "y"]
    correlation = np.corrcoef(draws.theta[0, :, :, 0].T)
    together = np.equal.outer(*[np.array(model.groups, object)] * 2)
    assert correlation[together].min() > 0.8
    assert np.abs(correlation[~together]).max() < 0.15


def test_draws_have_the_groups_of_the_actions_asked_for_and_none_where_there_is_one():
    model = dts.Model(LINEAR, dts.Gaussian(), LABELS, GROUPS)
    assert list(dts.fit(model).sample(5, actions=["d", "b"]).group) == [7, "z"]
    assert "group" not in dts.fit(dts.Model(LINEAR, dts.Gaussian(), 2, ["x", "x"])).sample(5).dims
    assert dts.draw_problem(model).psi.shape == (3, 1, 2)


def test_sites_give_the_posterior_predictive_under_a_singular_spread():
    prior = dts.DiffusionPrior([np.eye(2)], [[1.0, 0.0], 1.0])
    model = dts.Model(prior, dts.Gaussian(), 3, [0, 1, 0])
    data = dts.History([[0, 1]] * 100, [0, 1] * 50, [5.0, -5.0] * 50)
    new = dts.History([[0, 1]] * 3, [0, 1, 2], [0.0] * 3)
    with jax.enable_x64(True):
        predict = Predictive(dts.program, dts.fit(model, data).sites())
        rewards = predict(jax.random.key(0), model, new, False)["reward"]
    assert_allclose(np.mean(np.asarray(rewards), 0), [4.9, -4.9, 4.9], atol=0.15)


@pytest.mark.slow
@BOTH
def test_auto_agrees_with_the_reference_and_one_shared_chain_does_not(groups):
    model = dts.Model(modes(), dts.Bernoulli(), LABELS, groups)

    result = dts.compare(model, data := history(model), ["auto", one_chain])
    assert list(result.table.verdict) == ["agrees", "differs"]
    mean, sd, log_evidence = truth(model, data)
    assert_right(result.reference, mean, sd)
    assert abs(result.reference.log_evidence - log_evidence) < 0.2
    assert len(result.plot().axes) > 1


@pytest.mark.parametrize("reference", ["exact", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_program_whose_groups_are_mixed_up_leaves_no_truth(reference, monkeypatch):
    model, real = dts.Model(LINEAR, dts.Gaussian(), LABELS, GROUPS), program.latents
    monkeypatch.setattr(
        program,
        "latents",
        lambda *given: jax.numpy.roll(jax.numpy.atleast_2d(centre := real(*given)), 1, 0).reshape(
            centre.shape
        ),
    )
    table = dts.compare(model, history(model), ["auto"], reference=reference).table
    assert table.verdict[0] == "no reference" and "not the program's" in table.reason[0]


@pytest.mark.slow
@BOTH
def test_auto_is_calibrated_and_one_shared_chain_is_not(groups):
    model = dts.Model(modes(), dts.Gaussian(), LABELS, groups)

    found = dts.calibrate(model, ["auto", one_chain], design=30, problems=80)
    assert found["auto"].passed and not found["one_chain"].passed


def test_a_samplers_centres_are_matched_to_the_groups_by_label():
    model = dts.Model(LINEAR, dts.Gaussian(), LABELS, GROUPS)

    def backwards(model, history, draws, seed):
        return dts.fit(model, history).sample(draws, seed).isel(group=[2, 1, 0])

    def one_centre(*given):
        return xr.merge([(draws := backwards(*given)).theta, draws.centre.isel(group=0)])

    given = {"reference": "exact", "actions": ["b", "d"]}
    assert dts.compare(model, history(model), [backwards], **given).table.verdict[0] == "agrees"
    with pytest.raises(dts.InputError, match="group: 3"):
        dts.compare(model, history(model), [one_centre], **given)


def test_groups_may_be_keyed_by_action_and_survive_pickling():
    by_action = dict(zip(LABELS[::-1], GROUPS[::-1], strict=True))
    for groups in by_action, pd.Series(by_action), np.array(GROUPS, object):
        model = pickle.loads(pickle.dumps(dts.Model(LINEAR, dts.Gaussian(), LABELS, groups)))
        assert model.groups == tuple(GROUPS)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("every", "'all', 'each' or a label"),
        ([0, 1], "each of the 3 actions, not 2"),
        ([0, None, 1], "groups at row 1"),
        ({0, 1, 2}, "not be a set"),
        ({0: "a", 1: "a", 5: "b"}, "an unknown action"),
        (2, "a sequence of labels"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(dts.InputError, match=message):
        dts.Model(LINEAR, dts.Gaussian(), 3, groups)


def test_a_tables_column_of_groups_goes_with_its_column_of_actions():
    table = pd.DataFrame({"id": [3, 2, 1, 0], "genre": list("xxyy")}).iloc[[0, 2, 3, 1]]
    for actions in table.id, list("abcd"):
        assert dts.Model(LINEAR, dts.Gaussian(), actions, table.genre).groups == tuple("xyyx")
    with pytest.raises(dts.InputError, match="labels or old row numbers"):
        dts.Model(LINEAR, dts.Gaussian(), list(table.id), table.genre)


def test_a_groups_own_posterior_has_its_own_actions():
    posterior = dts.fit(model := dts.Model(LINEAR, dts.Gaussian(), LABELS, GROUPS), history(model))
    assert [len(posterior.group(label).mean()) for label in ("x", 7, "z")] == [2, 2, 1]
    with pytest.raises(dts.InputError, match="no group 'y'"):
        posterior.group("y")
    alone = dts.fit(dts.Model(LINEAR, dts.Gaussian(), 2, ["x", "x"]))
    assert alone.group("x") is alone


@pytest.mark.slow
def test_the_references_untried_groups_are_independent():
    model = dts.Model(LINEAR, dts.Gaussian(), 100, "each")
    reference = dts.fit(
        model, data := dts.History(np.ones((4, 2)), [0] * 4, [1.0] * 4), "reference"
    )
    assert len(np.unique(reference.sample(1, actions=[1, 2, 3]).centre)) == 6
    assert_allclose(reference.mean(), dts.fit(model, data).mean(), atol=0.06)
    assert dts.compare(model, data, ["auto"], reference=reference).table.verdict[0] == "agrees"


def test_an_action_with_no_clicks_keeps_the_long_tail_of_a_wide_prior():
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [12.0, 12.0]), dts.Bernoulli(), 2, "each")
    data, grid = dts.History(np.ones((100, 1)), [0] * 100, [0] * 100), np.linspace(-40, 10, 5001)
    weights = np.exp(-(grid**2) / 48 - 100 * np.logaddexp(0, grid))
    variances = [dts.fit(model, data, seed=seed).covariance([0]).item() for seed in range(5)]
    assert_allclose(np.sqrt(variances / np.cov(grid, aweights=weights, ddof=0)), 1, atol=0.08)


@pytest.mark.parametrize("groups", [["a"] * 3, "each"], ids=["one label", "one action"])
def test_one_group_is_all(groups):
    count = 1 if groups == "each" else 3
    data = dts.History([[1, 0], [0, 1]], [0, 0], [1.0, -1.0])
    named, plain = (
        dts.fit(dts.Model(modes(), dts.Gaussian(), count, g), data) for g in (groups, "all")
    )
    assert named.method == plain.method
    assert np.array_equal(named.mean(), plain.mean())


def test_a_new_number_of_draws_compiles_nothing(caplog):
    posteriors = [
        dts.fit(model := dts.Model(prior, dts.Gaussian(), LABELS, groups), history(model), method)
        for prior, method in [(LINEAR, "auto"), (modes(), "auto"), (modes(), "paper")]
        for groups in ("all", GROUPS)
    ]
    for posterior in posteriors:
        posterior.sample(5)
    with jax.log_compiles():
        for posterior in posteriors:
            posterior.sample(6)
        assert not caplog.text
        jax.jit(lambda x: x)(1)
        assert caplog.text
