"""The tables of docs/results/regret.md. Its studies draw their own pictures."""

from pandas import DataFrame

from validation.cells import by, numbers, of, span, table, wide


@of("linear", "networks", "baselines")
def regret(found: DataFrame) -> DataFrame:
    is_panel = (found["varied"] == "setting") & (found["contexts"] == "per-action")
    is_cited = found["varied"].isna()
    found = found[(is_panel | is_cited) & (found["policy"] != "dTS auto")]
    found = found.sort_values("actions", ascending=False, kind="stable")
    wrong = found["policy"].str.match("dTS-") & (found["policy"] != "dTS-" + found["setting"])
    names = found["policy"].mask(wrong, "wrong rewards")
    names = names.replace({"dTS-..": "`paper`", "dTS fast": "`fast`"}, regex=True)
    panels = found["actions"].map({100: "Small ", 10_000: "Large "}) + found["setting"]
    found = found.round(3)  # an oracle's regret can be 10⁻⁸
    errors = (found["standard_error"] / found["regret"]).map(" ±{:.0%}".format)
    cells = numbers(found["regret"]) + errors.where(found["regret"] > 0, "")
    return wide(names, panels, cells, "Policy")


@of("linear", "networks")
def optimism(found: DataFrame) -> DataFrame:
    panel = ["contexts", "setting", "actions", "dim", "levels"]
    regrets = found.pivot_table("regret", panel, "policy", sort=False)
    thompson = regrets["dTS fast"].fillna(regrets["dTS-LL"])
    ratios = (regrets["optimistic"] / thompson).rename("ratio").reset_index()
    columns = {"Panels": ("ratio", "size"), "Optimistic over Thompson": ("ratio", span)}
    return by(ratios, {"contexts": "Contexts"}, columns)


@of("theory")
def scenarios(found: DataFrame) -> DataFrame:
    columns = {
        "Scenario": found["scenario"] + ", " + found["contexts"],
        "LinTS over dTS": numbers(found["ratio"], 3),
        "Bound over dTS": numbers(found["Theorem 4.1, proved"] / found["dTS-LL"]),
    }
    return table(columns)
