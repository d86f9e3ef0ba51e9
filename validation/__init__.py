"""The project's evidence. Its README says how it is laid out, and this is what every study uses."""

import argparse
import importlib.metadata
import inspect
import os
import pkgutil
import platform
import re
import subprocess
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pp_dts.cli.console import progress_bar
from pp_dts.errors import AccuracyWarning
from pp_dts.jobs.sweep import source_of, sweep
from pp_dts.report.tables import as_csv

HERE = Path(__file__).parent
ROOT = HERE.parent
RESULTS = HERE / "results"
CASES = ROOT / "tests" / "cases"  # which the studies share with the tests
FIGURES = ROOT / "docs" / "figures"
KEPT = ROOT / "pp-dts-studies"  # finished tasks, and downloads
STARTED = time.monotonic()


def record(name: str, rows: list[dict] | pd.DataFrame) -> None:
    """Print a study's results and keep them, to four significant digits.

    Each row also records the commit of the code, the machine and the minutes since the start.
    """
    table = pd.DataFrame(rows).map(lambda v: float(f"{v:.4g}") if isinstance(v, float) else v)
    print(table.to_string(index=False))
    minutes = round((time.monotonic() - STARTED) / 60, 1)
    table = table.assign(commit=commit(), machine=machine(), minutes=minutes)
    (RESULTS / f"{name}.csv").write_bytes(as_csv(table))


def read(name: str) -> pd.DataFrame:
    """What was recorded under this name."""
    return pd.read_csv(RESULTS / f"{name}.csv", dtype={"commit": str})


def module_of(file: Path) -> str:
    """The name by which a file is imported."""
    return ".".join(file.resolve().relative_to(ROOT.resolve()).with_suffix("").parts)


def git(*arguments: str) -> subprocess.CompletedProcess[str]:
    """Run git in the repository."""
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8")


def commit() -> str:
    """That of the code, with a plus sign if the package or a study has been edited since."""
    edited = git("status", "--porcelain", "--", "pp_dts", "validation/*.py", str(CASES)).stdout
    return git("rev-parse", "--short=7", "HEAD").stdout.strip() + "+" * bool(edited)


def machine() -> str:
    """The processor, on Linux, and the versions that decide speed and random draws."""
    about = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    name = re.sub(r"\((R|TM)\)| Processor", "", about.get("model name", platform.machine()))
    cores = f"{os.cpu_count()} cores of {name} (model {about.get('model', 'unknown')})"
    return f"{cores}, Python {platform.python_version()}, JAX {importlib.metadata.version('jax')}"


@dataclass(frozen=True)
class Call:
    """A study's function, as module:name, and its arguments. It returns a table's rows."""

    function: str
    arguments: tuple[Any, ...]

    def run(self, seed: int, run: int) -> dict[str, Any]:
        """The arguments hold the seeds."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AccuracyWarning)  # every study counts them
            rows = pkgutil.resolve_name(self.function)(*self.arguments)
        return {"rows": pd.DataFrame(rows).to_dict("records")}

    def sources(self) -> list[str]:
        """Studies call each other, so the text of all."""
        return source_of(HERE) + source_of(CASES)


def cluster() -> dict[str, Any]:
    """The command line's `workers` and `scheduler`."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, help="local ones; by default one a core")
    parser.add_argument("--scheduler", help="the address of a dask scheduler")
    return vars(parser.parse_args())


def spread(function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """The rows of a call for each of `arguments`, on dask. A study that was stopped resumes."""
    name = f"{module_of(Path(inspect.getfile(function)))}:{function.__name__}"
    calls = [Call(name, one) for one in arguments]
    with progress_bar() as progress:
        done = sweep(calls, 1, 0, KEPT, progress=progress, **cluster())
    return pd.DataFrame([row for call in calls for row in done[call][0]["rows"]])
