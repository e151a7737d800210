"""Putting a table's rows in the order of their episodes, and checking that each episode is whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causal_rl.arrays import Bools, Ints
from causal_rl.logs.cells import Cells, shown
from causal_rl.logs.labels import Kind, episode_ids, rank_ids
from causal_rl.logs.layout import Layout
from causal_rl.logs.numbers import flags_of
from causal_rl.logs.ranking import rank_rows
from causal_rl.logs.steps import read_steps
from causal_rl.logs.table import Table, name_key

_SERIAL_DATES = range(30_000, 60_000)


@dataclass(frozen=True)
class Habits:
    """What only the whole log shows about how it was written, as totals that add up over its pieces.

    ``at_least`` rows have the ``least`` step. ``cuts`` rows are truncated, and ``cuts_done`` of those also done.
    """

    rows: int
    clock: bool = False
    least: int = 0
    at_least: int = 0
    most: int = 0
    cuts: int = 0
    cuts_done: int = 0

    @classmethod
    def total(cls, pieces: Sequence["Habits"]) -> "Habits":
        least = min(piece.least for piece in pieces)
        return cls(
            rows=sum(piece.rows for piece in pieces),
            clock=any(piece.clock for piece in pieces),
            least=least,
            at_least=sum(piece.at_least for piece in pieces if piece.least == least),
            most=max(piece.most for piece in pieces),
            cuts=sum(piece.cuts for piece in pieces),
            cuts_done=sum(piece.cuts_done for piece in pieces),
        )

    @property
    def done_includes_cuts(self) -> bool:
        """Older Gym code sets ``done`` for a time limit too."""
        return 0 < self.cuts == self.cuts_done

    def first_step(self, episodes: int) -> int | None:
        """Where every episode has to start: at 0 or 1 if half of them do, unless steps run on throughout."""
        running = self.most - self.least + 1 == self.rows and self.at_least == 1
        usual = self.least in (0, 1) and 2 * self.at_least >= episodes
        return self.least if usual and not running and not self.clock else None


@dataclass(frozen=True)
class Marks:
    """The columns that mark the course of an episode, in the table's own order."""

    table: Table
    layout: Layout

    @cached_property
    def steps(self) -> tuple[list[Any], bool]:
        return ([], True) if self.layout.step is None else read_steps(Cells.of(self.table, self.layout.step))

    @cached_property
    def flags(self) -> dict[int, Bools]:
        positions = (self.layout.terminated, self.layout.truncated)
        return {position: flags_of(Cells.of(self.table, position)) for position in positions if position is not None}

    @property
    def habits(self) -> Habits:
        (readings, clock), layout = self.steps, self.layout
        counts = {}
        if not clock:
            least, most = int(readings[0].min()), int(readings[0].max())
            counts = {"least": least, "at_least": int(np.count_nonzero(readings[0] == least)), "most": most}
        if layout.terminated is not None and layout.truncated is not None:
            done, cut = self.flags[layout.terminated], self.flags[layout.truncated]
            if name_key(self.table.header[layout.terminated]) == "done":
                counts |= {"cuts": int(cut.sum()), "cuts_done": int((cut & done).sum())}
        return Habits(len(self.table), clock, **counts)


@dataclass(frozen=True)
class Episodes:
    """Place i of the log holds row ``order[i]`` of the table; ``order`` is None where that is row i."""

    table: Table
    ids: Any
    offsets: Ints
    order: Ints | None

    def arrange(self, column: Any) -> Any:
        return column if self.order is None else column[self.order]

    def row(self, place: int) -> int:
        return int(place if self.order is None else self.order[place])

    def name(self, place: int) -> str:
        return f"episode {shown(self.ids[np.searchsorted(self.offsets, place, 'right') - 1])}"

    @cached_property
    def last(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def goes_on(self) -> Bools:
        """For each place but the last, whether the next one is of the same episode."""
        goes_on = np.ones(len(self.table), bool)
        goes_on[self.last] = False
        return goes_on[:-1]

    def first_inside(self, bad: Bools) -> int | None:
        """The first place where ``bad``, which relates each place to the next, holds within an episode."""
        inside = bad & self.goes_on
        return int(inside.argmax()) if inside.any() else None


def find_episodes(marks: Marks, id_kind: Kind | None = None) -> Episodes:
    """Order the rows by episode and step. Rows that are in order already are not sorted."""
    table, (readings, _) = marks.table, marks.steps
    grouped = _by_episode(table, marks.layout.episode, id_kind)
    if not readings:
        return grouped
    episodes = _by_step(grouped, readings[0])
    for other in readings[1:]:
        steps = episodes.arrange(other)
        if (place := episodes.first_inside(steps[1:] < steps[:-1])) is not None:
            assert marks.layout.step is not None
            row, cells = episodes.row(place), Cells.of(table, marks.layout.step)
            raise table.fault(
                row,
                marks.layout.step,
                f"{cells.at(row)} could have the day or the month first, and that changes the order of "
                f"{episodes.name(place)}. Write dates as 2024-01-31.",
            )
    return episodes


def _by_episode(table: Table, column: int, id_kind: Kind | None) -> Episodes:
    """Whole stretches of rows are moved, and those of one episode keep their order."""
    runs = Cells.runs(table, column)
    assert runs.starts is not None
    edges, written = np.append(runs.starts, len(table)), episode_ids(runs, id_kind)
    del runs
    places, ids = rank_ids(written)
    del written
    if places is None:
        return Episodes(table, ids, edges, None)
    sizes = np.diff(edges).astype(np.int32)
    offsets = np.append(0, np.cumsum(np.bincount(places, sizes)).astype(np.int64))
    # Sorting the places with each stretch's number in the low bits is a stable argsort, but several times as fast.
    by_id = np.sort(places.astype(np.int64) << 32 | np.arange(len(places), dtype=np.int32)).astype(np.int32)
    sizes = sizes[by_id]
    order = np.repeat(edges.astype(np.int32)[by_id] - (np.cumsum(sizes, dtype=np.int32) - sizes), sizes)
    order += np.arange(len(table), dtype=np.int32)
    return Episodes(table, ids, offsets, order)


def _by_step(episodes: Episodes, steps: Any) -> Episodes:
    steps = episodes.arrange(steps)
    if episodes.first_inside(steps[1:] < steps[:-1]) is None:
        return episodes
    ranks, distinct = rank_rows([steps])
    key = np.repeat(np.arange(len(episodes.ids)) * len(distinct), np.diff(episodes.offsets)) + ranks
    # The keys are in order but for their steps, which suits a merge sort.
    moves = np.argsort(key, kind="stable").astype(np.int32)
    order = moves if episodes.order is None else episodes.order[moves]
    return Episodes(episodes.table, episodes.ids, episodes.offsets, order)


def check_steps(episodes: Episodes, marks: Marks, habits: Habits, first_step: int | None) -> None:
    table, column = episodes.table, marks.layout.step
    if column is None:
        return
    steps = episodes.arrange(marks.steps[0][0])
    bad = steps[1:] == steps[:-1] if habits.clock else np.diff(steps) != 1
    if (place := episodes.first_inside(bad)) is not None:
        name, before, row = episodes.name(place), episodes.row(place), episodes.row(place + 1)
        if steps[place] == steps[place + 1]:
            step = Cells.of(table, column).at(row) if habits.clock else steps[place]
            cause = f"{name} repeats step {step} of {table.beside(before)}. Remove one of the rows, or renumber it."
        else:
            cause = (
                f"{name} jumps from step {steps[place]} to step {steps[place + 1]}. "
                "Add the missing row, or split the episode."
            )
            if int(steps[place]) in _SERIAL_DATES:
                cause += " If these are a spreadsheet's date numbers, format them as dates."
        raise table.fault(row, column, cause)
    if first_step is not None and (late := steps[episodes.offsets[:-1]] != first_step).any():
        place = int(episodes.offsets[late.argmax()])
        raise table.fault(
            episodes.row(place),
            column,
            f"{episodes.name(place)} starts at step {steps[place]}, and the others at step {first_step}. "
            "Add the missing row, or renumber the episode.",
        )


def find_endings(episodes: Episodes, marks: Marks, habits: Habits) -> Bools:
    """Whether each episode truly ended."""
    table, layout = episodes.table, marks.layout
    final: dict[int, Bools] = {}
    for column, flags in marks.flags.items():
        flags = episodes.arrange(flags)
        if (place := episodes.first_inside(flags[:-1])) is not None:
            raise table.fault(
                episodes.row(place + 1),
                column,
                f"{episodes.name(place)} goes on here, after its end in {table.beside(episodes.row(place))}. "
                "Clear that flag, or give the later rows a new episode id.",
            )
        final[column] = flags[episodes.last]
    uncut = np.ones(len(episodes.ids), bool) if layout.truncated is None else ~final[layout.truncated]
    if layout.terminated is None:
        return uncut
    return final[layout.terminated] & uncut if habits.done_includes_cuts else final[layout.terminated]


def assumptions(header: Sequence[str], layout: Layout, habits: Habits, episodes: int) -> list[str]:
    """What had to be assumed about the order and the endings."""
    notes = []
    if layout.step is None:
        notes.append("There is no step column, so each episode's rows are taken in the order of the log.")
    elif not habits.clock and habits.at_least < episodes:
        notes.append("Episodes start at different steps; each one's first row is taken as its start.")
    if layout.terminated is None:
        unless = "" if layout.truncated is None else f", unless {header[layout.truncated]!r} is true"
        notes.append(f"There is no terminated column, so each episode's last row is taken as a true end{unless}.")
    elif habits.done_includes_cuts:
        notes.append("Every truncated row is also marked done, so those episodes are taken as cut off, not ended.")
    absent = [state for state, following in zip(layout.state, layout.next_state, strict=True) if following is None]
    if 0 < len(absent) < len(layout.state):
        notes.append(f"No column gives the next {header[absent[0]]!r}, so the state after a last row is unknown.")
    return notes
