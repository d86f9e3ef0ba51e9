import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dask.distributed import Client

from pp_dts.jobs import reproduce
from pp_dts.jobs.experiments import Panel, panels, play
from pp_dts.jobs.sweep import sweep
from pp_dts.model.problems import paper_model

ROOT = Path(__file__).parents[2]
PANEL = Panel("LL", "shared", ("uniform",), actions=5, dim=2, levels=1, rounds=20)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, as separate processes on loopback."""
    file, processes = tmp_path / "scheduler.json", []
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    for role in (["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2):
        command = [sys.executable, "-m", "dask", *role, *common]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=ROOT))
    try:
        with Client(scheduler_file=str(file), timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield json.loads(file.read_text())["address"], processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_sweep_survives_a_killed_worker_and_an_interruption(cluster, tmp_path):
    (address, worker), started = cluster, []

    def trouble(_, done, total):
        if done == 2:
            worker.kill()
        if done == 9:
            raise KeyboardInterrupt

    def resume(panel=PANEL, seed=0, runs=12):
        started.clear()
        return sweep(
            [panel], runs, seed, tmp_path, address, None, lambda _, done, __: started.append(done)
        )[panel]

    with pytest.raises(KeyboardInterrupt):
        sweep([PANEL], 12, 0, tmp_path, address, None, trouble)
    next(tmp_path.glob("*/*.json")).write_text('{"settings": ')
    runs = resume()
    assert started[0] == 8
    assert [run["regret"] for run in runs] == [play(PANEL, 0, run) for run in range(12)]
    assert len({run["regret"]["uniform"][-1] for run in runs}) == 12

    assert resume() == runs
    assert started == [12]
    assert resume(seed=1, runs=2)[0]["regret"] != runs[0]["regret"]
    assert started[0] == 0


@pytest.mark.slow
def test_reproduce_on_a_local_cluster_with_a_policy_of_ones_own(tmp_path, monkeypatch):
    small = Panel("LL", "shared", ("paper", "uniform"), actions=5, dim=2, levels=1, rounds=50)
    monkeypatch.setattr(reproduce, "panels", lambda *_: [("setting", small)])
    monkeypatch.setitem(os.environ, "PYTHONWARNINGS", "ignore")
    own = "pp_dts.experiments.policies:uniform"
    table = reproduce.reproduce(tmp_path, ["2"], ["shared"], runs=3, policies=[own], workers=1)
    regret = table.set_index("policy")
    assert regret.regret[own] == regret.regret["uniform"]
    assert regret.less_paper[own] == pytest.approx(regret.regret[own] - regret.regret["dTS-LL"])
    assert (tmp_path / "figure-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("setting", "auto"), [("LN", {"dTS auto": 2}), ("NL", {})])
def test_auto_plays_fewer_runs_beside_fast_or_none(tmp_path, monkeypatch, setting, auto):
    def here(tasks, runs, seed, *_):
        return {task: [task.run(seed, run) for run in range(runs)] for task in tasks}

    small = Panel(setting, "shared", ("paper", "fast"), actions=3, dim=1, levels=1, rounds=5)
    monkeypatch.setattr(reproduce, "panels", lambda *_: [("setting", small)])
    monkeypatch.setattr(reproduce, "sweep", here)
    table = reproduce.reproduce(tmp_path, ["2"], ["shared"], runs=4).set_index("policy")
    assert table.runs.to_dict() == {f"dTS-{setting}": 4, "dTS fast": 4} | auto
    assert table.less_paper.notna().all()


def test_a_problem_that_two_figures_share_is_played_once(tmp_path, monkeypatch):
    def here(tasks, runs, seed, *_):
        played.update(tasks)
        return {task: [task.run(seed, run) for run in range(runs)] for task in tasks}

    def of_figure(figure, *_):
        policies = {"2": ("paper", "uniform", "lints"), "4": ("paper", "lints")}[figure]
        return [("setting", Panel("LL", "shared", policies, actions=3, dim=1, levels=1, rounds=5))]

    played = set()
    monkeypatch.setattr(reproduce, "panels", of_figure)
    monkeypatch.setattr(reproduce, "sweep", here)
    both = reproduce.reproduce(tmp_path, ["2", "4"], ["shared"], runs=2)
    assert len(played) == 1
    alone = reproduce.reproduce(tmp_path, ["4"], ["shared"], runs=2)
    assert both[both.figure == "4"].reset_index(drop=True).equals(alone)


def test_the_panels_have_the_papers_settings():
    def ranks(panel):
        model = paper_model("LL", 0, panel.actions, panel.dim, panel.levels, panel.width)
        return [link.matrix.any(axis=0).sum() for link in model.prior.links]

    large, small = panels("2", "shared", False)[0][1], panels("small", "shared", False)[0][1]
    assert (large.actions, large.rounds, ranks(large), ranks(small)) == (
        10**4,
        5000,
        [20, 10, 5, 2],
        [5, 2],
    )
    assert [panel.actions for _, panel in panels("3", "shared", False)][::4] == [10, 50_000]
    assert len(panels("5", "shared", False)) == 12


def test_a_sweep_does_not_resume_from_what_other_code_made(tmp_path):
    shutil.copytree(ROOT / "pp_dts", tmp_path / "pp_dts")
    command = [sys.executable, "-c", "from pp_dts.jobs.sweep import _versions; print(_versions())"]
    before = subprocess.check_output(command, cwd=tmp_path)
    assert before == subprocess.check_output(command, cwd=ROOT)
    with (tmp_path / "pp_dts" / "agent" / "chooser.py").open("a") as file:
        file.write("STRIDE = 1\n")
    assert before != subprocess.check_output(command, cwd=tmp_path)
