"""The suite, its cached references and the report. The study `suite` runs all of the problems."""

import shutil
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize

import pp_dts as dts
from pp_dts import cli
from pp_dts.bench import cache
from pp_dts.bench.suite import RECIPES
from pp_dts.model.links import Network
from pp_dts.model.observing import observe
from tests.cases import faults

LINEAR, GROUPS = dts.suite(["linear", "groups"]).values()
QUICK = dts.Nuts(collapsed=True, warmup=100, draws=1500, attempts=1)
HOSTILE = "=<script>$\\frac$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("references")


def run(samplers, problems, folder, **settings):
    """The result, and the problems whose references were computed for it."""
    stages = []
    settings |= {"cache": folder, "draws": 4000, "progress": lambda stage, *_: stages.append(stage)}
    result = dts.benchmark(samplers, problems, **settings)
    return result, [stage.partition(":")[0] for stage in stages if "computing" in stage]


def test_the_problems_are_fixed_and_are_what_their_reasons_say():
    assert 16 <= len(RECIPES) <= 24
    found = dts.suite(["linear", "rare-clicks", "separable-clicks", "singular"])
    assert np.array_equal(found["linear"].history.rewards, LINEAR.history.rewards)
    assert 0 < found["rare-clicks"].history.rewards.mean() < 0.03
    assert sum(found["singular"].model.prior.singular) == 2
    history = found["separable-clicks"].history
    signed = history.contexts * (1 - 2 * history.rewards[:, None])
    for action in set(history.actions):
        rows = signed[history.actions == action]
        assert optimize.linprog(np.zeros(3), rows, -np.ones(len(rows)), bounds=(None, None)).success


@pytest.mark.slow
def test_a_stopped_benchmark_resumes_and_a_damaged_entry_is_computed_again(folder, caplog):
    def interrupted(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run([interrupted], ["linear"], folder)
    (file,) = folder.iterdir()
    first, computed = run(["auto", faults.narrow], ["linear"], folder)
    assert not computed
    assert first.table.verdict.tolist() == ["agrees", "differs"]

    file.write_bytes(file.read_bytes()[:-8] + b"damaged!")
    second, computed = run(["auto", faults.narrow], ["linear"], folder)
    assert computed == ["linear"] and "is damaged" in caplog.text
    pd.testing.assert_series_equal(first.table.distance, second.table.distance)


def test_an_entry_of_a_users_problem_is_proved_again(folder, monkeypatch, caplog):
    run(["exact"], ["linear"], folder)
    (file,) = folder.iterdir()
    noisier = dts.Model(LINEAR.model.prior, dts.Gaussian(0.6), 6), LINEAR.history
    copy = shutil.copy(file, folder.parent / "entry")
    monkeypatch.setattr(cache, "entry", lambda *_: copy)  # a key that misses the change
    result, computed = run(["exact"], {"own": noisier}, folder)
    assert computed == ["own"] and "another model" in caplog.text
    assert result.table.verdict[0] == "agrees"


def test_the_key_covers_the_problem_and_the_settings(tmp_path):
    def key(link=jnp.tanh, spread=1.0, sigma=1.0, groups="all", reward=1.0, settings="reference"):
        prior = dts.DiffusionPrior([link], [spread, 1.0], 1)
        model = dts.Model(prior, dts.Gaussian(sigma), 2, groups)
        data = observe(model, dts.History([[1.0]], [0], [reward]))
        return cache.entry(tmp_path, model, data, settings)

    weights = [Network(np.ones((1, 1)), np.full((1, 1), 1 + step)) for step in (0.0, 1e-12)]
    changes = [{}, *({"link": link} for link in (jnp.sin, *weights)), {"spread": 2.0}]
    changes += [{"sigma": 2.0}, {"groups": "each"}, {"reward": 1 + 1e-12}]
    changes += [{"settings": settings} for settings in ("smc", dts.Smc(effort=2))]
    assert len({key(**change) for change in changes}) == len(changes)
    assert key() == key()


@pytest.mark.slow
def test_a_saved_reference_gives_the_same_draws_and_only_for_its_own_problem(tmp_path):
    model, history, path = GROUPS.model, GROUPS.history, tmp_path / "truth"
    saved = dts.fit(model, history, QUICK)
    saved.save(path)
    loaded = dts.Reference.load(path, model, history)
    xr.testing.assert_identical(loaded.sample(50, 3), saved.sample(50, 3))
    assert (loaded.why, loaded.diagnostics) == (saved.why, saved.diagnostics)

    noisier = dts.Model(model.prior, dts.Gaussian(0.6), model.actions, model.groups)
    others = {
        "the groups differ": (LINEAR.model, history),
        "the contexts differ": (model, LINEAR.history),
        "the reward family differs": (noisier, history),
    }
    for message, problem in others.items():
        with pytest.raises(dts.InputError, match=message):
            dts.Reference.load(path, *problem)

    saved.parts[0].faults.append("the log evidence is imprecise")
    saved.save(path)
    assert not dts.Reference.load(path, model, history).converged


def test_failures_stop_nothing_and_the_report_keeps_text_as_text(tmp_path):
    def only_whole_logs(model, history, draws, seed):
        assert len(history) == 24, HOSTILE
        return faults.correct(model, history, draws, seed).theta.values[0]

    samplers = {"exact": "exact", HOSTILE: faults.no_data, "picky": only_whole_logs}
    samplers["malformed"] = lambda *_: np.zeros(3)
    clicks = dts.Model(LINEAR.model.prior, dts.Bernoulli(), 6)
    problems = {HOSTILE: LINEAR, "prior": (clicks, None)}
    references = {HOSTILE: "exact", "prior": dts.fit(clicks).sample(4000, 9)}
    result, _ = run(samplers, problems, None, reference=references, rounds=16, runs=3)
    assert result.table.verdict.tolist() == [
        *("agrees", "differs", "agrees", "failed"),
        *("failed", "agrees", "failed", "failed"),
    ]
    assert result.summary.failed.tolist() == [1, 0, 1, 2]
    exact, blind, picky, _ = result.table[:4].itertuples()
    assert exact.regret < blind.regret and exact.regret < exact.uniform_regret
    assert np.isnan(picky.regret) and "failed in play" in picky.warning

    page = result.save(tmp_path).read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<img") == 4
    assert pd.read_csv(tmp_path / "benchmark.csv").problem[0] == f"'{HOSTILE}"
    for name in ("verdicts", "cost", "regret"):
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"samplers": ["best"]}, "method must be"),
        ({"problems": ["lineal"]}, "the name of a problem must be one of 'linear'"),
        ({"problems": {"mine": LINEAR.model}}, "In the problem 'mine': it must have a model"),
        ({"problems": {}}, "at least one problem"),
        ({"problems": "counts", "reference": "exact"}, "'counts'.*no exact closed form"),
        ({"problems": "linear", "reference": {"other": "smc"}}, "not among the problems"),
        ({"rounds": 0}, "rounds must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(settings, message):
    with pytest.raises(dts.InputError, match=message):
        dts.benchmark(**settings, cache=None, progress=pytest.fail)


def test_the_command_finds_a_sampler_in_the_working_folder(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_module.py").write_text("def unfinished(model, history, draws, seed): 1 / 0")
    suite = ["--suite", "--problems", "linear", "--cache", str(folder)]
    cli.app(["validate", "--sampler", "my_module:unfinished", *suite], standalone_mode=False)
    assert "unfinished failed on linear: ZeroDivisionError" in capsys.readouterr().out
    assert pd.read_csv("pp-dts-report/benchmark.csv").verdict.tolist() == ["failed"]
    for arguments, message in {
        "--suite --sampler my_module:absent": "Cannot import the sampler",
        "--suite --sampler my_module.py": "takes module:function",
        "--suite --size small": "takes no --log, --size",
        "--rounds 10": "go with --suite",
    }.items():
        with pytest.raises(dts.InputError, match=message):
            cli.app(["validate", *arguments.split()], standalone_mode=False)
