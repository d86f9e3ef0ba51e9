import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from pp_dts import cli
from pp_dts.checks import compare
from pp_dts.jobs import logs, validate
from tests import sleepstudy
from tests.examples import shop

SLEEP = ["--action", "Subject", "--reward", "Reaction", "--context", "Days"]
HOSTILE = {308: "<script>alert(1)</script>", 309: "=1+1", 310: r"$\frac$", 330: "007", 331: "NA"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    frame = sleepstudy.frame()
    frame.assign(Subject=frame.Subject.map(lambda s: HOSTILE.get(s, s))).to_csv(
        "log.csv", index=False
    )

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["pp-dts", *arguments])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return command


def test_validate_on_the_unscaled_sleepstudy_log(run, tmp_path):
    options = "--out", "out", "--estimate", "reml", "--draws", "4400"
    code, out, _ = run("validate", "--log", "log.csv", *SLEEP, *options)
    assert code == 0
    assert "intercept 24.74, Days 5.922" in out
    table = pd.read_csv("out/comparison.csv")
    assert table.verdict.tolist() == ["agrees", "agrees"]
    assert (table.r_hat < 1.01).all()
    assert "regret" not in table

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert 'src="data:image/png' in page
    labels = pd.read_csv("out/actions.csv", dtype=str, keep_default_na=False).action
    assert {"'=1+1", "007", "NA"} <= set(labels)

    import arviz

    theta = arviz.from_netcdf("out/draws-dTS-LL.nc").posterior["theta"]
    assert arviz.from_netcdf("out/draws-dTS-LL.nc")["auto"].sizes["draw"] * 4 >= 4400
    expected = sleepstudy.FIXEF[1] + sleepstudy.RANEF[3][1]
    assert theta.sel(action="007", feature="Days").mean() == pytest.approx(expected, abs=0.2)


def test_a_prior_from_train_is_used_by_validate(run):
    code, out, _ = run(
        "train", "--log", "log.csv", *SLEEP, "--out", "prior", "--seed", "3", "--estimate", "reml"
    )
    assert code == 0
    assert "--seed changes nothing" in out
    assert dts.DiffusionPrior.load("prior").covariances[0, 1, 1] == pytest.approx(35.07, abs=0.01)
    assert (
        "the one in the file" in run("validate", "--log", "log.csv", *SLEEP, "--prior", "prior")[1]
    )
    swapped = run("validate", "--log", "log.csv", *SLEEP[:-1], "rownames", "--prior", "prior")
    assert "The prior is for intercept, Days" in swapped[2]
    assert (
        "is for gaussian rewards" in run("validate", "--prior", "prior", "--family", "poisson")[2]
    )


def test_the_log_is_never_overwritten(run, tmp_path):
    (tmp_path / "log.csv").rename("actions.csv")
    assert "would overwrite" in run("validate", "--log", "actions.csv", *SLEEP, "--out", ".")[2]


@pytest.mark.slow
def test_train_a_diffusion_on_a_log_gives_a_prior_for_its_raw_rows(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ad": np.repeat(np.arange(60), 20), "age": rng.normal(40, 9, 1200)})
    frame.assign(click=rng.binomial(1, 0.3, 1200)).to_csv("clicks.csv", index=False)
    columns = "--action", "ad", "--reward", "click", "--context", "age", "--family", "bernoulli"
    small = "--diffusion", "--levels", "3", "--steps", "5"
    code, out, _ = run("train", "--log", "clicks.csv", *columns, *small)
    assert (code, "no clear lead" in out, "without --diffusion" in out) == (0, True, True)
    model = dts.Model(dts.DiffusionPrior.load("prior.safetensors"), dts.Bernoulli(), 2)
    assert (model.prior.levels, model.groups) == (3, "each")
    assert dts.Agent(model).predict({"age": 40})["mean"][0] == pytest.approx(0.3, abs=0.05)


def test_train_on_estimates(run):
    columns = ["--features", "Reaction,rownames", "--catalogue", "Subject"]
    code, out, _ = run("train", "--estimates", "log.csv", *columns, "--levels", "3", "--steps", "5")
    assert (code, "held-out loss" in out) == (0, True)
    spread = dts.DiffusionPrior.load("prior.safetensors").covariances[0, 1, 1]
    assert spread == pytest.approx(np.var(range(10), ddof=1))
    shifted = run(
        "validate",
        "--log",
        "log.csv",
        *SLEEP[:3],
        "Days",
        "--context",
        "Reaction",
        "--prior",
        "prior.safetensors",
    )
    assert "The prior is for Reaction, rownames" in shifted[2]


@pytest.mark.slow
def test_validate_on_an_example_gives_verdicts_and_regrets(run, tmp_path, monkeypatch):
    examples = validate._examples
    assert [validate.setting(p.model)[4:] for p in examples(None, None, 1.0, 0)] == [
        "LL",
        "LN",
        "NL",
        "NN",
    ]
    monkeypatch.setattr(validate, "_examples", lambda *arguments: examples(*arguments)[1:2])
    assert run("validate")[0] == 0
    table = pd.read_csv("pp-dts-report/comparison.csv")
    assert table.verdict.tolist() == ["differs", "agrees"]
    assert (table.regret > 3 * table.regret_se).all()
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    for row in table.itertuples():
        assert re.search(rf"dTS-LN +{row.method} +{re.escape(row.ran)} +{row.verdict}", readme)
    assert (tmp_path / "pp-dts-report/report.html").read_text(encoding="utf-8").count("<img") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["validate", "--log", "absent.csv", *SLEEP], "absent.csv does not exist"),
        (["validate", "--log", "log.csv", *SLEEP[:-1], "Nights"], "no column 'Nights'"),
        (["validate", "--log", "log.csv"], "--log needs --action"),
        (["validate", *SLEEP], "needs --log"),
        (
            ["validate", "--log", "log.csv", *SLEEP, "--family", "bernoulli"],
            "line 2, column 'Reaction' is 249.56",
        ),
        (["validate", "--family", "gamma"], "--family must be one of"),
        (["validate", "--out", "log.csv"], "Cannot make the folder"),
        (["validate", "--prior", "log.csv"], "not a file saved by pp-dts"),
        (["validate", "--tolerance", "0"], "--tolerance must be"),
        (["validate", "--draws", "5"], "--draws must be"),
        (["validate", "--size", "huge"], "--size must be one of"),
        (["validate", "--size", "large", "--log", "log.csv", *SLEEP], "takes no --log"),
        (["validate", "--size", "small", "--family", "poisson"], "With --size, --family must"),
        (["train"], "either --log or --estimates"),
        (["train", "--log", "log.csv", *SLEEP, "--diffusion"], "rows of 18 actions"),
        (["train", "--log", "log.csv", "--steps", "5"], "--steps go with --estimates"),
        (["train", "--log", "log.csv", *SLEEP, "--out", "log.csv"], "is a folder or the input"),
        (["reproduce", "--figures", "9"], "a figure must be one of"),
        (["reproduce", "--figures", ""], "--figures is empty"),
        (["reproduce", "--contexts", ""], "--contexts is empty"),
        (["reproduce", "--policy", "absent:policy"], "Cannot import the policy"),
    ],
)
def test_bad_input_is_one_line(run, arguments, message):
    code, _, error = run(*arguments)
    assert code == 2
    assert message in error
    assert len(error.splitlines()) == 1


def test_a_large_log_is_judged_whole(run, monkeypatch):
    monkeypatch.setattr(validate, "ALL_SCORED", 10)
    monkeypatch.setattr(compare, "SCORED", 16)
    assert (
        run("validate", "--log", "log.csv", *SLEEP, "--sampler=tests.cases.faults:narrow")[0] == 0
    )
    verdicts = pd.read_csv("pp-dts-report/comparison.csv").verdict
    assert verdicts.tolist() == ["agrees", "agrees", "differs"]
    assert pd.read_csv("pp-dts-report/actions.csv").rows.tolist() == [10] * 36
    page = Path("pp-dts-report/report.html").read_text(encoding="utf-8")
    assert "180 observations of 18 out of 18" in page
    assert "of the actions are scored" in page


def test_only_a_log_beyond_the_reference_is_cut_to_a_stated_subset():
    labels, prior = [f"a{i}" for i in range(30_000)], sleepstudy.model().prior
    history = dts.History(np.ones((60_000, 2)), labels * 2, np.arange(60_000))
    assert logs.within_reach(dts.Model(prior, dts.Gaussian(), labels), history, 0)[1] is history
    small, part, notes = logs.within_reach(dts.Model(prior, dts.Poisson(), labels), history, 0)
    assert set(part.actions) == set(small.actions)
    assert "20,000 of its 30,000 actions, and 40,000 of their 40,000 rows" in notes[0]


def test_size_picks_the_papers_problems():
    for family, settings in ((None, ["LL", "LN", "NL", "NN"]), ("Bernoulli", ["LN", "NN"])):
        found = validate._papers("small", family, 0)
        assert [validate.setting(problem.model)[4:] for problem in found] == settings
    assert (len(found[0].model.actions), len(found[0].history), found[0].rounds) == (
        100,
        5000,
        5000,
    )


def test_help_needs_no_jax_and_calls_change_no_global_setting():
    script = (
        "import sys, pp_dts as dts, pp_dts.cli; assert 'jax' not in sys.modules; import jax;"
        "settings = dict(jax.config.values); [getattr(dts, name) for name in dts.__all__];"
        "assert not jax.live_arrays();"
        "model = dts.Model(dts.DiffusionPrior([[[1]]], [1, 1]), dts.Gaussian(), 1);"
        "assert dts.fit(model).mean().dtype == 'float64' and jax.config.values == settings"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_evaluate_goes_from_a_log_and_its_items_to_a_report_and_an_agent(run, tmp_path):
    frame, items = shop(3000)
    frame.replace("UK", "UK<b>").to_csv("shop.csv", index=False)
    items.to_csv("items.csv", index=False)
    columns = ["--action", "item", "--reward", "spend", "--context", "age,country"]
    columns += ["--log", "shop.csv", "--categorical", "country", "--items", "items.csv"]
    command = ["evaluate", *columns, "--propensity", "p", "--out", "out"]
    code, out, _ = run(*command, "--varying", "intercept", "--replay")
    assert (code, "Verdict: better" in out) == (0, True)
    table = pd.read_csv("out/evaluation.csv", index_col="estimator")
    assert list(table.index) == ["logged", "ips", "snips", "dr", "replay"]
    assert table.value["logged"] == pytest.approx(frame.spend[1500:].mean())
    assert "country[UK&lt;b&gt;]" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    agent = dts.Agent.load("out/agent.safetensors")
    assert agent.rounds == 3000
    assert agent.select({"age": 0, "country": "FR"}) in set(items.item[items.kind == "toy"])
    assert "--split is the share" in run(*command, "--split", "1")[2]

    assert "kind[toy]" in run("train", *columns, "--varying", "intercept,age")[1]
    assert np.count_nonzero(dts.DiffusionPrior.load("prior.safetensors").covariances[0][2:]) == 0
    assert "needs --log" in run("validate", "--varying", "age")[2]


@pytest.mark.filterwarnings("ignore:The weights should average 1")
def test_evaluate_takes_units_and_eligible_actions(run, tmp_path):
    rng, user = np.random.default_rng(0), np.tile(np.arange(400), 5)
    count = np.where(rng.random(2000) < 0.5, 3, 2)
    arm = rng.integers(count)
    frame = pd.DataFrame({"arm": arm, "y": (arm == 2) + rng.normal(size=2000), "p": 1 / count})
    frame = frame.assign(user=user, on=np.where(count == 3, "2| 0|1", "0|1"), commas="0,1,2")
    frame.to_csv("log.csv", index=False)
    command = ["evaluate", "--log", "log.csv", "--action", "arm", "--reward", "y", "--out", "out"]
    command += ["--propensity", "p", "--unit", "user"]
    code, out, _ = run(*command, "--eligible", "on")
    assert (code, "Verdict: better" in out) == (0, True)
    table = pd.read_csv("out/evaluation.csv", index_col="estimator")
    assert table.value["logged"] == pytest.approx(frame.y[user >= 200].mean())
    assert abs(table.value["dr"] - 0.5) < 3.5 * table.value_se["dr"]
    assert "first units" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    assert "mean reward from -1 to 2" in run(*command, "--reward-range", "-1", "2")[1]
    assert "as in a|b|c" in run(*command, "--eligible", "commas")[2]


@pytest.mark.filterwarnings("ignore:The log cannot tell")
def test_counts_with_impressions_and_interactions_go_through_the_commands(run):
    frame, items = shop(3000)
    frame = frame.assign(day=frame.index // 300, hits=frame.spend > frame.spend.median(), shown=1)
    frame = frame.groupby(["day", "item", "country"], as_index=False)[["hits", "shown"]].sum()
    frame.assign(p=1 / 12).to_csv("days.csv", index=False)
    items.to_csv("items.csv", index=False)
    columns = ["--log", "days.csv", "--action", "item", "--reward", "hits", "--weight", "shown"]
    columns += ["--context", "country", "--categorical", "country", "--items", "items.csv"]
    columns += ["--interactions", "country:price", "--varying", "intercept"]
    assert "ambiguous" in run("train", *columns, "--family", "poisson")[2]
    code, out, _ = run("train", *columns, "--family", "poisson", "--counts", "--estimate", "reml")
    assert (code, "country[UK]:price" in out) == (0, True)
    flags = "--family", "bernoulli", "--propensity", "p", "--explore", "optimistic"
    assert run("evaluate", *columns, *flags, "--out", "out")[0] == 0
    record = dts.Agent.load("out/agent.safetensors")._record
    assert (record.explore, record.tally.weight) == ("optimistic", pytest.approx(3000))
    assert "must pair a column" in run("train", *columns, "--interactions", "price")[2]
