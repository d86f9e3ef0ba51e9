import json
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.files import checkpoints
from tests.examples import Binomial, problem

KEPT = Path(__file__).parents[1] / "formats"
# Between them these hold every part of either seam.
METHODS = {"LL": "exact", "NN": "paper", "LN": dts.Method("ep", "moments"), "NL": "auto"}


def play(agent):
    chosen = []
    for context in np.random.default_rng(0).uniform(-1, 1, (40, 3)):
        chosen.append(agent.select(context))
        agent.update(context, chosen[-1], float(context[0] > 0))
    return chosen


def test_a_loaded_agent_in_a_new_process_makes_the_same_choices(tmp_path):
    expected = []
    for setting, method in METHODS.items():
        model = problem(setting)[0]
        agent = dts.Agent(
            dts.Model(model.prior, model.reward, ["a", 7, "7", 0.5, "é", 0]), method, 3
        )
        play(agent)
        agent.save(tmp_path / setting)
        expected.append(play(agent))
    script = (
        "import sys, json, pp_dts; from tests.bandit.test_checkpoint import play;"
        "print(json.dumps([play(pp_dts.Agent.load(path)) for path in sys.argv[1:]]))"
    )
    command = [sys.executable, "-c", script, *(tmp_path / setting for setting in METHODS)]
    assert json.loads(subprocess.check_output(command, cwd=KEPT.parents[1])) == expected


def test_a_users_code_is_passed_again_and_checked(tmp_path):
    path, links = tmp_path / "agent", [np.eye(2), jnp.tanh]
    agent = dts.Agent(dts.Model(dts.DiffusionPrior(links, [1] * 3), Binomial(3), 2), "paper")
    agent.save(path)
    for arguments, message in [
        ({"links": links}, "Pass reward="),
        ({"links": links, "reward": Binomial(4)}, "different reward family"),
        ({"reward": Binomial(3)}, r"links\[1\] is a function of your own"),
        ({"links": [None, jnp.sin], "reward": Binomial(3)}, r"links\[1\] is a different function"),
    ]:
        with pytest.raises(dts.InputError, match=message):
            dts.Agent.load(path, **arguments)
    loaded = dts.Agent.load(path, [None, lambda psi: jnp.tanh(psi)], Binomial(3))
    assert loaded.method == dts.Method("mle", "identity")


def test_a_bad_file_gets_a_clear_error(tmp_path, monkeypatch):
    path, prior = tmp_path / "prior", problem("LL")[0].prior
    prior.save(path)
    whole = path.read_bytes()
    with pytest.raises(dts.InputError, match="holds a saved prior, not a saved agent"):
        dts.Agent.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", 2)
        prior.save(path)
    for content, message in [
        (path.read_bytes(), "format version 2, which is newer"),
        (whole[:-8], "truncated"),
        (b"action,reward\n", "not a file saved by pp-dts"),
        (safetensors.numpy.save({"x": np.zeros(1)}), "not one saved by pp-dts"),
        (whole[:-1] + b"\x01", "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(dts.InputError, match=message):
            dts.DiffusionPrior.load(path)
    with pytest.raises(dts.InputError, match="no file"):
        dts.DiffusionPrior.load(tmp_path / "absent")
    with pytest.raises(dts.InputError, match="Cannot write"):
        prior.save(tmp_path / "absent" / "prior")


def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    path = tmp_path / "saved"
    checkpoints.write(path, "prior", {"age": "old"}, {})
    script = (
        "import os, pathlib, sys; from pp_dts.files import checkpoints;"
        "write = pathlib.Path.write_bytes;"
        "pathlib.Path.write_bytes = lambda p, b: (write(p, b[:20]), os._exit(9));"
        "checkpoints.write(sys.argv[1], 'prior', {'age': 'new'}, {})"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert checkpoints.read(path, "prior")[0] == {"age": "old"}


def test_files_of_format_1_open_whole():
    """The agent runs mle and particles, which between them use every array of a belief."""
    agent = dts.Agent.load(KEPT / "agent-1.safetensors")
    expected = json.loads((KEPT / "agent-1.json").read_text())  # from `fit` on its history
    assert agent.rounds == 60
    assert agent.select([1, 0, 0]) in range(6)
    assert_allclose(agent.posterior.evidence(0).information, expected["information"])

    prior = dts.DiffusionPrior.load(KEPT / "prior-1.safetensors")
    values = json.loads((KEPT / "prior-1.json").read_text())
    assert_allclose([link(np.ones(2)) for link in prior.links], values["links_at_one"], rtol=1e-5)
    assert_allclose(prior.covariances, values["covariances"])


def test_built_in_parts_that_are_passed_again_must_be_the_saved_ones(tmp_path):
    path, prior = tmp_path / "agent", dts.DiffusionPrior([np.eye(2)], [1.0, 1.0])
    dts.Agent(dts.Model(prior, dts.Gaussian(2.0), 3)).save(path)
    assert dts.Agent.load(path, [np.eye(2)], dts.Gaussian(2.0)).model.reward.sigma == 2
    for other in ({"links": [5 * np.eye(2)]}, {"reward": dts.Gaussian(5.0)}):
        with pytest.raises(dts.InputError, match="is a different"):
            dts.Agent.load(path, **other)
