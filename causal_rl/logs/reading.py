"""From a table to a checked log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_rl.errors import InvalidInput
from causal_rl.logs.cells import Cells
from causal_rl.logs.coding import code_actions, code_states, notes_on_states
from causal_rl.logs.episodes import Habits, Marks, assumptions, check_steps, find_endings, find_episodes
from causal_rl.logs.labels import Kind
from causal_rl.logs.layout import ColumnNames
from causal_rl.logs.logs import Logs
from causal_rl.logs.numbers import numbers_of
from causal_rl.logs.table import Table
from causal_rl.logs.table_files import load_table


@dataclass(frozen=True)
class Whole:
    """What the whole log decides for each piece of it."""

    habits: Habits
    n_episodes: int
    episode: Kind
    action: Kind
    state: Sequence[Kind]


def read_logs(
    source: Any,
    *,
    episode: str | None = None,
    step: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | None = None,
    reward: str | None = None,
    next_state: str | Sequence[str] | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
) -> Logs:
    """Read and check a log: a CSV, JSON Lines, xlsx or Parquet file, a folder of Parquet parts, or a data frame.

    Each keyword names the column for its role, and defaults to its own name. The state may be several columns, and the
    next state is then ``next_`` before each name. ``step``, the next state and the two flags may be absent; ``notes``
    then says what was assumed. The same rows give the same log in any order and any form of file. A ``Logs`` is
    passed through.

    >>> import pandas as pd
    >>> rows = {"episode": [1, 1, 2], "state": ["a", "b", "a"], "action": ["go", "go", "wait"], "reward": [0, 1, 0]}
    >>> read_logs(pd.DataFrame(rows))
    Logs of 2 episodes and 3 rows, with 2 states and 2 actions
    """
    if isinstance(source, Logs):
        return source
    names = ColumnNames(episode, step, state, action, reward, next_state, terminated, truncated)
    return build_logs(load_table(source, names.request), names)


def require_rows(name: str, rows: int) -> None:
    if not rows:
        raise InvalidInput(f"{name} has a header but no rows. A log needs one row for each step of an episode.")


def build_logs(table: Table, names: ColumnNames, whole: Whole | None = None) -> Logs:
    """Check a table of whole episodes and code it, using up its columns."""
    require_rows(table.name, len(table))
    layout = names.layout(table.name, table.header)
    reward = numbers_of(Cells.of(table, layout.reward))
    actions, action = code_actions(Cells.of(table, layout.action), whole.action if whole else None)
    of_states = (*layout.state, *layout.next_state)
    table.keep_only((layout.episode, layout.step, layout.terminated, layout.truncated, *of_states))
    marks = Marks(table, layout)
    episodes = find_episodes(marks, whole.episode if whole else None)
    habits, n_episodes = (whole.habits, whole.n_episodes) if whole else (marks.habits, len(episodes.ids))
    check_steps(episodes, marks, habits, habits.first_step(n_episodes))
    ended = find_endings(episodes, marks, habits)
    del marks
    table.keep_only(of_states)
    kinds = whole.state if whole else [None] * len(layout.state)
    states, state, final = code_states(episodes, ended, layout, names.states, kinds)
    notes = () if whole else (*assumptions(table.header, layout, habits, n_episodes), *notes_on_states(states))
    # The log must own its rewards: Arrow lends memory read-only, and it may be that of the caller's data frame.
    reward = np.require(episodes.arrange(reward), requirements=["W"])
    action = episodes.arrange(action)
    return Logs(episodes.offsets, state, action, reward, final, ended, states, actions, episodes.ids, notes)
