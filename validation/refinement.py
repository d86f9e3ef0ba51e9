"""Problems on which "fast" has a doubt: whether "auto" is right there, and what it costs.

They include a sample of the Open Bandit Dataset (ZOZO, Inc.; Saito et al., 2021),
and scikit-learn's digits (Alpaydin and Kaynak, 1998).
"""

import functools
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pp_dts as dts
from tests.cases.orders import log_of
from validation import open_bandit_wheel, record, spread
from validation.truth import rows_of

Case = tuple[str, dts.Model, dts.History]
DIM, ROWS = 32, (10, 30, 100, 300)  # of the digits


def open_bandit(wheel: Path) -> Iterator[Case]:
    """The first 5,000 rows of the men's campaign under random choice, and their learned prior."""
    with zipfile.ZipFile(wheel) as archive:
        frame = pd.read_csv(archive.open("obp/dataset/obd/random/men/men.csv"), nrows=5000)
    levels = pd.get_dummies(frame["user_feature_0"], drop_first=True, dtype=float)
    contexts = np.column_stack([np.ones(5000), levels])
    history = dts.History(contexts, frame["item_id"], frame["click"])
    yield "Open Bandit", dts.empirical_bayes(history, dts.Bernoulli()).model, history


@functools.cache
def cases() -> list[Case]:
    """All the problems."""
    clicks = "0.1% clicks", *log_of("0.1% clicks", "shuffled")
    return [clicks, *open_bandit(open_bandit_wheel()), *digits()]


def digits() -> Iterator[Case]:
    """A diffusion of the digits' principal components, and noisy looks at a held-out digit."""
    from sklearn.datasets import load_digits
    from sklearn.decomposition import PCA

    points = PCA(DIM, svd_solver="full").fit_transform(load_digits().data)
    points /= points.std()
    prior = dts.train_diffusion(points[len(ROWS) :], spread=0, progress=False).prior
    rng = np.random.default_rng(0)
    for theta, rows in zip(points, ROWS, strict=False):
        contexts = rng.uniform(-1, 1, (rows, DIM))
        history = dts.History(contexts, np.zeros(rows, int), rng.normal(contexts @ theta))
        yield f"digits, {rows} rows", dts.Model(prior, dts.Gaussian(), 1), history


def timed(model: dts.Model, history: dts.History, method: Any, seed: int) -> tuple[Any, float]:
    """A fit, and its seconds of processor time."""
    started = time.process_time()
    return dts.fit(model, history, method, seed), time.process_time() - started


def reference(model: dts.Model, history: dts.History, seed: int) -> tuple[Any, float]:
    """`timed` for the reference, after a first run that compiles its code."""
    hasty = dts.Smc(runs=2, effort=0.05, attempts=1)
    timed(model, history, "reference" if model.prior.linear else hasty, seed)
    return timed(model, history, "reference", seed)


def judge(number: int) -> list[dict[str, Any]]:
    """The verdicts, and the time of one more fit by "auto" against the reference's."""
    name, model, history = cases()[number]
    truth, slow = reference(model, history, 0)
    rows = rows_of(dts.compare(model, history, ["paper", "fast", "auto"], reference=truth))
    quick = timed(model, history, "auto", 0)[1]
    cost = {"auto_seconds": quick, "reference_seconds": slow, "ratio": quick / slow}
    return [{"problem": name} | row | cost for row in rows]


if __name__ == "__main__":
    open_bandit_wheel()  # before the workers want it
    record("refinement", spread(judge, [(number,) for number in range(2 + len(ROWS))]))
