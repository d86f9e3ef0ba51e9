"""How "auto" does on a real log with rare clicks, under the prior learned from it.

The log is the first 5,000 rows of the men's campaign under random choice, from the sample of the
Open Bandit Dataset (ZOZO, Inc.; Saito et al., 2021) in the `obp` package. Fetch that with
`pip download --no-deps obp==0.4.1`, and give this study the path of the wheel.
"""

import sys
import warnings
import zipfile

import numpy as np
import pandas as pd

import pp_dts as dts
from validation import record
from validation.truth import rows_of

if __name__ == "__main__":
    warnings.simplefilter("ignore", dts.AccuracyWarning)  # they are in the table
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        frame = pd.read_csv(wheel.open("obp/dataset/obd/random/men/men.csv"), nrows=5000)
    levels = pd.get_dummies(frame["user_feature_0"], drop_first=True, dtype=float)
    history = dts.History(
        np.column_stack([np.ones(5000), levels]), frame["item_id"], frame["click"]
    )
    learned = dts.empirical_bayes(history, dts.Bernoulli())
    methods = {"auto": "auto", "single pass": dts.Method(single_pass=True)}
    about = {"clicks": history.rewards.sum(), "prior_converged": learned.converged}
    rows = rows_of(dts.compare(learned.model, history, methods))
    record("rare_clicks", [about | row for row in rows])
