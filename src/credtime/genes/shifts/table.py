"""The long table of a screen's cells, with each finding under the name that a biologist would give it."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.genes.core.columns import TESTED, TOO_FEW_CELLS
from credtime.genes.core.null import LEVEL, benjamini_hochberg, simes
from credtime.genes.core.screen import FEWEST_IN_A_CONDITION, Screen
from credtime.genes.shifts.contrasts import Contrasts, compare, shrunk
from credtime.genes.shifts.departures import NewStates
from credtime.genes.shifts.outcomes import Bins, Places, Sums, takes_no_fate
from credtime.labels import ALL, UNDECIDED
from credtime.numerics.groups import group_sums

FINDINGS = ("new state", "arrest", "fate lost", "fate reduced", "fate gained", "delayed", "advanced")

_MEASURES = ("time", "fate", "route", "stall", "new", "density")
_USUAL_EFFECT = 0.05, 1.0  # in sd of one cell: of a condition with no significant row, and of one with some
_FEWEST_FOR_A_TIME = 5
_BEYOND_DOUBT = 1e-6  # among stalls with a p-value under this, the largest is taken
_MOSTLY_GONE = 1 / 3  # of the control's share: what is left of a fate that is lost, or gets past an arrest
_COLUMNS = """condition measure lineage start end finding effect lower upper pval qval mean mean_control n_cells
n_samples status""".split()  # noqa: SIM905


def screen_table(bins: Bins, places: Places, offset: Array, screen: Screen, new: NewStates | None) -> pd.DataFrame:
    """``offset`` is samples × outcomes, for what depth alone would do."""
    outcomes, is_share = bins.table, bins.is_share
    sums = bins.sums(bins.moments(places, screen.sample, len(screen.condition_of_sample)))
    _count_the_arrested(sums, (outcomes["measure"] == "fate").to_numpy(), screen.condition_of_sample)
    n_timed = group_sums(sums.n_cells[:, 0], screen.condition_of_sample)[1:]
    has_control = sums.n_cells[screen.condition_of_sample == 0].sum(axis=0) >= _FEWEST_FOR_A_TIME
    if new is not None:
        outcomes.loc[len(outcomes)] = ["new", ALL, np.nan, np.nan]
        sums = Sums(*map(np.column_stack, zip(sums, new.sums(screen), strict=True)))
        offset = np.column_stack([offset, new.by_chance[screen.condition_of_sample]])
        is_share, has_control = np.append(is_share, True), np.append(has_control, True)
    found = compare(sums, offset, is_share, screen)
    is_tested = (n_timed >= FEWEST_IN_A_CONDITION)[:, None] & has_control
    is_tested &= found.n_cells >= np.where(outcomes["measure"].isin(["time", "stall"]), _FEWEST_FOR_A_TIME, 1e-9)
    table = _long(outcomes, found, is_tested)
    if new is not None:
        is_new = table["measure"] == "new"
        table.loc[is_new, ["lineage", "start", "end"]] = new.origins(places, bins.lineages, screen)
        table.loc[is_new, "pval"] = _of_a_rise(table[is_new])
    reached, table = table[table["measure"] == "reached"], table[table["measure"].isin(_MEASURES)]
    table = pd.concat([table[table["measure"] != "stall"], _worst_stalls(table[table["measure"] == "stall"])])
    order = np.lexsort([table.index, pd.Index(_MEASURES).get_indexer(table["measure"]), table["condition"]])
    table = table.iloc[order].reset_index(drop=True)
    table["qval"] = _qvalues(table, len(n_timed))
    table["finding"] = _findings(table, reached)
    _shrink(table)
    table["condition"] = np.array(screen.names[1:], object)[table["condition"]]
    return table[_COLUMNS]


def _count_the_arrested(sums: Sums, is_fate: Array, condition: Array) -> None:
    """**In place**: where hardly any cells are decided, shares are of those that the control would have had."""
    if not is_fate.any():
        return
    n_cells, n_decided = (group_sums(each, condition) for each in (sums.n_cells[:, 0], sums.n_cells[:, is_fate][:, 0]))
    usual = n_decided[0] / n_cells[0]
    rows = np.ix_(takes_no_fate(n_decided, n_cells, usual)[condition], is_fate)
    sums.n_cells[rows] = np.maximum(sums.n_cells[rows], usual * sums.n_cells[rows[0], 0])


def _long(outcomes: pd.DataFrame, found: Contrasts, is_tested: Array) -> pd.DataFrame:
    n_conditions = len(is_tested)
    columns = {name: np.tile(values.to_numpy(), n_conditions) for name, values in outcomes.items()}
    columns["condition"] = np.repeat(np.arange(n_conditions), len(outcomes))
    for name, values in found._asdict().items():
        kept = np.rint(values).astype(int) if name.startswith("n_") else np.where(is_tested, values, np.nan)
        columns[name] = kept.ravel()
    return pd.DataFrame(columns | {"status": np.where(is_tested, TESTED, TOO_FEW_CELLS).astype(object).ravel()})


def _of_a_rise(rows: pd.DataFrame) -> pd.Series:
    """One-sided p-values."""
    return (rows["pval"] / 2).where(rows["mean"] > rows["mean_control"], 1 - rows["pval"] / 2)


def _worst_stalls(rows: pd.DataFrame) -> pd.DataFrame:
    """On each part, the time by which the most cells too many have stopped. Its p-value pays for the search."""
    one_sided = _of_a_rise(rows)
    size = (rows["mean"] - rows["mean_control"]) / np.sqrt(rows["cell_variance"])
    searched = one_sided.groupby([rows["condition"], rows["lineage"]]).transform("size")
    rows = rows.assign(pval=np.minimum(one_sided * searched, 1), doubt=one_sided.clip(_BEYOND_DOUBT), size=-size)
    return rows.sort_values(["doubt", "size"], kind="stable").drop_duplicates(["condition", "lineage"])


def _qvalues(table: pd.DataFrame, n_conditions: int) -> Array:
    """Weighted so that each measure has an equal say, however many rows it has.

    None is under its condition's own, or the many rows of one hit would let in false conditions.
    """
    pvalues = table["pval"].to_numpy()
    weight = 1 / table.groupby(["condition", "measure"])["pval"].transform("count").where(table["pval"].notna())
    weighted = pvalues * (weight.groupby(table["condition"]).transform("mean") / weight).to_numpy()
    of_conditions = benjamini_hochberg(simes(weighted.reshape(n_conditions, -1)))
    return np.max([pvalues, benjamini_hochberg(weighted), of_conditions[table["condition"]]], axis=0).clip(max=1)


def _shrink(table: pd.DataFrame) -> None:
    """**In place**, among the conditions that do something, and among those that do not.

    An interval is that of the condition's own cells, widened where needed to hold the effect.
    """
    effect = (table["mean"] - table["mean_control"]).to_numpy(copy=True)
    # The p-value knows of the search for a stall, and of how few cells are behind a share.
    variance = np.maximum(table["variance"].to_numpy(), effect**2 / (ndtri(table["pval"].to_numpy() / 2) ** 2 + 1e-6))
    cell_variance = table["cell_variance"].to_numpy()
    has_a_hit = table["qval"].lt(LEVEL).groupby(table["condition"]).transform("any")
    for (_, is_of_hits), rows in table.groupby([table["measure"], has_a_hit]).indices.items():
        if len(rows := rows[np.isfinite(effect[rows])]):
            effect[rows] = shrunk(effect[rows], variance[rows], cell_variance[rows], _USUAL_EFFECT[int(is_of_hits)])
    table["effect"] = effect
    table["lower"], table["upper"] = np.minimum(table["lower"], effect), np.maximum(table["upper"], effect)


def _findings(table: pd.DataFrame, reached: pd.DataFrame) -> Array:
    """One cause moves many rows: cells that lose a fate are younger on average, and more often take the others.

    So only the row of the cause is named. ``reached`` has each fate's share of all the cells.
    """
    condition, measure, lineage = (table[name].to_numpy() for name in ("condition", "measure", "lineage"))
    mean, control = table["mean"].to_numpy(), table["mean_control"].to_numpy()
    is_hit = table["qval"].to_numpy() < LEVEL
    up, down = is_hit & (mean > control), is_hit & (mean < control)
    is_fate, is_whole = measure == "fate", np.isin(lineage, [ALL, UNDECIDED])
    place = condition * len(table) + pd.factorize(lineage)[0]

    of_all, of_all_control, is_moved = np.zeros((3, len(table)))
    of_all[is_fate], of_all_control[is_fate] = reached["mean"], reached["mean_control"]
    is_moved[is_fate] = reached["pval"] < LEVEL
    others, usual_others = (np.bincount(condition, each)[condition] - each for each in (of_all, of_all_control))
    goes_on = others > _MOSTLY_GONE * usual_others
    fell = down & is_fate & (of_all < of_all_control) & goes_on
    lost = fell & (mean < _MOSTLY_GONE * control)
    gained = up & is_fate & (of_all > of_all_control) & (is_moved > 0) & ~np.isin(condition, condition[fell])

    new = up & (measure == "new")
    is_explained = np.isin(place, place[lost | new]) | (is_whole & np.isin(condition, condition[lost | new]))
    is_explained |= np.isin(condition, condition[new & is_whole])  # those that leave the trunk are missing later
    arrest = up & (measure == "stall") & (1 - mean < _MOSTLY_GONE * (1 - control)) & ~is_explained
    is_stopped = np.isin(condition, condition[arrest & is_whole])
    arrest &= is_whole | ~is_stopped
    is_explained |= is_stopped | np.isin(place, place[arrest])
    may_be_lost = is_fate & (table["pval"].to_numpy() < LEVEL / 5) & (mean < _MOSTLY_GONE * control)
    is_explained |= is_whole & np.isin(condition, condition[arrest | fell | gained | (may_be_lost & goes_on)])
    is_timed = (measure == "time") & ~is_explained
    is_timed &= is_whole | ~np.isin(condition, condition[is_timed & is_whole & is_hit])
    # A partial block may hold cells back without moving their mean time by much.
    is_held = up & (measure == "stall") & ~is_explained & ~np.isin(condition, condition[is_timed & down])
    named = [new, arrest, lost, fell, gained, (is_timed & down) | is_held, is_timed & up]
    return np.select(named, FINDINGS, "").astype(object)


def strongest_first(table: pd.DataFrame, column: str = "condition") -> list[str]:
    """The conditions with a significant row and then the others, each by its largest change in a share."""
    size = table["effect"].abs().where(table["measure"] != "time").fillna(0)
    is_hit, names = table["qval"] < LEVEL, table[column].astype(str)
    ranks = pd.DataFrame({"is_hit": is_hit, "of_hits": size * is_hit, "size": size}).groupby(names).max()
    return list(ranks.sort_values(list(ranks), ascending=False, kind="stable").index)


def findings_in_words(table: pd.DataFrame) -> pd.Series:
    """For each condition that has any, such as ``"fate lost (Beta)"``. The strongest come first."""
    rows = table[table["finding"].astype(str) != ""]
    rows = rows.iloc[np.argsort(pd.Index(FINDINGS).get_indexer(rows["finding"].astype(str)), kind="stable")]
    name, lineage = rows["finding"].astype(str), rows["lineage"].astype(str)
    words = name.where(lineage.isin([ALL, UNDECIDED]), name + " (" + lineage + ")")
    joined = words.groupby(rows["condition"].astype(str)).agg(lambda each: ", ".join(dict.fromkeys(each)))
    return joined.reindex(strongest_first(table)).dropna()
