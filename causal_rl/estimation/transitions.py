"""What followed each state and action in a log, as the outcomes of a model."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_rl.arrays import Ints
from causal_rl.errors import InvalidInput
from causal_rl.limits import require_memory
from causal_rl.logs.logs import UNKNOWN, Logs
from causal_rl.model.dynamics import Outcomes

_MOST_FRACTIONAL_VALUES = 50


class Transitions(NamedTuple):
    """``outcomes`` has no entries for unseen cells, and its next state is ``UNKNOWN`` where no row shows one.

    ``visits`` (S, A) counts the rows.
    """

    outcomes: Outcomes
    visits: Ints


def require_discrete(logs: Logs, job: str) -> None:
    if not isinstance(logs, Logs):
        raise InvalidInput(f"{job} takes a log from read_logs or sample, not {type(logs).__name__}.")
    for name, values in logs.states.items():
        if pd.api.types.is_float_dtype(values) and (values % 1 > 0).any():
            distinct = values.nunique()
            if distinct > max(_MOST_FRACTIONAL_VALUES, len(logs) / 20) or distinct > max(10, len(logs) / 2):
                raise InvalidInput(
                    f"The state column {name!r} holds {distinct:,} different measurements, and {job} needs states "
                    "that repeat. Round the column or cut it into bins."
                )


def state_labels(logs: Logs) -> list[Hashable]:
    """``logs.state_label`` of every code."""
    rows = logs.states.itertuples(index=False, name=None)
    return [row[0] for row in rows] if logs.states.shape[1] == 1 else list(rows)


def count_transitions(logs: Logs) -> Transitions:
    """The relative frequencies of (next state, reward, ending) in each cell."""
    shape = len(logs.states), len(logs.actions)
    size = 24 * shape[0] * shape[1] + 100 * len(logs)
    require_memory(size, f"A model of {shape[0]:,} states and {shape[1]:,} actions", "Use fewer state columns.")
    cell = logs.state.astype(np.int64) * shape[1] + logs.action
    rows = pd.DataFrame({"cell": cell, "next": logs.next_state, "ends": logs.ends, "reward": logs.reward}, copy=False)
    kinds = _share_out(rows.groupby(list(rows), sort=False).size().astype(float).reset_index(name="weight"))
    kinds = kinds.groupby(list(rows)).weight.sum().reset_index()
    visits = np.bincount(cell, minlength=shape[0] * shape[1])
    cells, following, ends, reward, weight = (values.to_numpy() for _, values in kinds.items())
    offsets = np.searchsorted(cells, np.arange(len(visits) + 1))
    return Transitions(Outcomes(offsets, following, weight / visits[cells], reward, ends), visits.reshape(shape))


def _share_out(kinds: pd.DataFrame) -> pd.DataFrame:
    """A cut-off row with no next state did not end. It went where its cell's other rows that went on did.

    Those with the same reward speak for it where there are any.
    """
    blind = (kinds.next == UNKNOWN) & ~kinds.ends
    if not blind.any():
        return kinds
    parts, pending, sighted = [kinds[~blind]], kinds[blind], kinds[~blind & ~kinds.ends]
    for keys in (["cell", "reward"], ["cell"]):
        shares = sighted.groupby([*keys, "next"]).weight.sum()
        shares = (shares / shares.groupby(keys).transform("sum")).reset_index(name="share")
        joined = pending.merge(shares, on=keys, how="left", suffixes=("_unknown", ""))
        placed = joined[joined.share.notna()]
        parts.append(placed.assign(next=placed.next.astype(int), weight=placed.weight * placed.share)[list(kinds)])
        pending = joined[joined.share.isna()].assign(next=UNKNOWN)[list(kinds)]
    return pd.concat([*parts, pending])
