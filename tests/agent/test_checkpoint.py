import copy
import json
import pickle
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

ROOT = Path(__file__).parents[2]
# Between them these hold every part of either seam.
METHODS = {"LL": "exact", "NN": "paper", "LN": dts.Method("ep", "moments"), "NL": "auto"}


def play(agent):
    chosen = []
    for context in np.random.default_rng(0).uniform(-1, 1, (40, 3)):
        chosen.append(agent.select(context))
        agent.update(context, chosen[-1], float(context[0] > 0))
    return chosen


@pytest.mark.slow
def test_a_loaded_agent_in_a_new_process_makes_the_same_choices(tmp_path):
    expected = []
    for setting, method in METHODS.items():
        model = problem(setting)[0]
        agent = dts.Agent(
            dts.Model(model.prior, model.reward, ["a", 7, "7", 0.5, "é", 0]), method, 3
        )
        play(agent)
        agent.remove_actions([0.5])
        play(agent)
        agent.save(tmp_path / setting)
        expected.append(play(agent))
    script = (
        "import sys, json, pp_dts; from tests.agent.test_checkpoint import play;"
        "print(json.dumps([play(pp_dts.Agent.load(path)) for path in sys.argv[1:]]))"
    )
    command = [sys.executable, "-c", script, *(tmp_path / setting for setting in METHODS)]
    assert json.loads(subprocess.check_output(command, cwd=ROOT)) == expected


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
        patch.setattr(checkpoints, "VERSION", 99)
        prior.save(path)
    for content, message in [
        (path.read_bytes(), "format version 99, which is newer"),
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


def test_another_seed_gives_the_same_belief_and_other_choices(tmp_path):
    model, history = problem("NL")
    agent = dts.Agent(model, history=history)
    agent.save(tmp_path / "agent")
    workers = [dts.Agent.load(tmp_path / "agent", seed=seed) for seed in (7, 7, 8)]
    assert_allclose(workers[0].posterior.mean(), agent.posterior.mean(), atol=1e-12)
    workers[1].save(tmp_path / "again")
    workers[1] = dts.Agent.load(tmp_path / "again")
    first, same, other = map(play, workers)
    assert first == same
    assert other != first != play(agent)


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_can_be_saved_and_goes_its_own_way(twin, tmp_path):
    agent = dts.Agent(problem("NL")[0])
    for _ in range(1500):  # more updates than Python's limit on recursion
        agent.update([0, 0, 0], 0, 0.0)
    other = twin(agent)
    other.save(tmp_path / "agent")
    chosen = play(other)
    assert agent.rounds == 1500
    assert chosen == play(agent) == play(dts.Agent.load(tmp_path / "agent"))


def test_saving_keeps_permissions_and_links(tmp_path):
    agent, file, link = dts.Agent(problem("LL")[0]), tmp_path / "private", tmp_path / "current"
    agent.save(file)
    file.chmod(0o640)
    link.symlink_to("private")
    agent.update([1, 0, 0], 0, 1.0)
    agent.save(link)
    assert link.is_symlink()
    assert file.stat().st_mode & 0o777 == 0o640
    assert dts.Agent.load(file).rounds == 1


def test_labels_stay_out_of_the_header(tmp_path):
    model, labels = problem("LL")[0], [f"{i}" * 10_000 for i in range(6)]
    dts.Agent(dts.Model(model.prior, model.reward, labels)).save(tmp_path / "agent")
    assert int.from_bytes((tmp_path / "agent").read_bytes()[:8], "little") < 10_000
    assert list(dts.Agent.load(tmp_path / "agent").model.actions) == labels


def test_a_file_that_lacks_any_part_says_which(tmp_path):
    path, (model, history) = tmp_path / "agent", problem("LL")
    dts.Agent(model, history=history).save(path)
    description, arrays, _ = checkpoints.read(path, "agent")
    for name in {*description, *arrays}:
        parts = ({k: v for k, v in part.items() if k != name} for part in (description, arrays))
        checkpoints.write(path, "agent", *parts)
        with pytest.raises(dts.InputError, match=f"incomplete: it lacks '{name}'"):
            dts.Agent.load(path)
    checkpoints.write(path, "agent", description, arrays | {"evidence.targets": np.zeros(1)})
    with pytest.raises(dts.InputError, match=r"damaged: evidence.targets is \(1,\)"):
        dts.Agent.load(path)


def test_built_in_parts_that_are_passed_again_must_be_the_saved_ones(tmp_path):
    path, prior = tmp_path / "agent", dts.DiffusionPrior([np.eye(2)], [1.0, 1.0])
    dts.Agent(dts.Model(prior, dts.Gaussian(2.0), 3)).save(path)
    assert dts.Agent.load(path, [np.eye(2)], dts.Gaussian(2.0)).model.reward.sigma == 2
    for other in ({"links": [5 * np.eye(2)]}, {"reward": dts.Gaussian(5.0)}):
        with pytest.raises(dts.InputError, match="is a different"):
            dts.Agent.load(path, **other)
