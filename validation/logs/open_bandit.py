"""`pp-dts evaluate` on the Open Bandit Dataset's sample.

The sample (ZOZO, Inc.; Saito et al., 2021) is in the `obp` package, whose wheel this fetches.
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from pp_dts.cli import main
from validation import KEPT, record, spread

COLUMNS = ["position", *(f"user_feature_{i}" for i in range(4))]
LOGS = ("random", "all"), ("bts", "all")  # the logging policy, and the campaign
WHEEL = KEPT / "obp-0.4.1-py3-none-any.whl"  # which is not installed


def evaluated(policy: str, campaign: str) -> list[dict[str, Any]]:
    """From the log and its item table to a report and an agent, in a new process."""
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(WHEEL) as wheel:
        wheel.extractall(scratch)
        data = Path(scratch, "obp", "dataset", "obd", policy, campaign)
        out = Path(scratch, "out")
        flags = {"log": data / f"{campaign}.csv", "items": data / "item_context.csv", "out": out}
        words = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
        columns = ",".join(COLUMNS)
        words |= {"family": "bernoulli", "context": columns, "categorical": columns}
        line = [sys.executable, "-c", f"from {main.__module__} import main; main()", "evaluate"]
        line += [f"--{name}={value}" for name, value in (flags | words).items()]
        started = time.perf_counter()
        said = subprocess.check_output(line, text=True)
        seconds = time.perf_counter() - started
        table = pd.read_csv(out / "evaluation.csv", index_col="estimator")
    verdict = said.partition("Verdict: ")[2].partition(".")[0]
    about = {"what": policy, "seconds": seconds, "verdict": verdict}
    estimate = table.loc["dr", ["value", "low", "high"]].to_dict()
    return [about | {"logged": table["value"]["logged"]} | estimate]


if __name__ == "__main__":
    fetch = "pip", "download", "--quiet", "--no-deps", "--dest", str(KEPT), "obp==0.4.1"
    subprocess.run([sys.executable, "-m", *fetch], check=True)
    record("open_bandit", spread(evaluated, LOGS))
