"""The codes of states and actions, which depend on their labels alone and not on the order of the rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causal_rl.arrays import Bools, Ints
from causal_rl.logs.cells import Cells, shown, to_numpy
from causal_rl.logs.episodes import Episodes
from causal_rl.logs.labels import Kind, marks_a_gap, plainest, rank_text, typed_labels
from causal_rl.logs.layout import Layout
from causal_rl.logs.logs import UNKNOWN
from causal_rl.logs.ranking import rank_rows

_MOST_COMPARED = 100_000


@dataclass(frozen=True)
class StateColumn:
    """One column of the state, as keys that sort as its labels do: the numbers themselves, or places in ``text``.

    ``after`` holds next states in the same keys, where ``known``.
    """

    keys: Any
    after: Any
    known: Bools
    text: Any = None

    def label(self, key: Any) -> str:
        return shown(key if self.text is None else self.text[int(key)].as_py())


def state_column(now: Cells, following: Cells | None, kind: Kind | None = None) -> StateColumn:
    """The states acted in decide the kind, so that a word for the end does not turn numbers into text."""
    kind, values = _filled_labels(now, kind)
    later, missing = (values[:0], np.empty(0, bool)) if following is None else typed_labels(following, kind)[1:]
    text = None
    if kind == "text":
        places, text = rank_text(pa.concat_arrays([values, later]))
        values, later = places[: len(values)], places[len(values) :]
    keys = now.spread(_narrow(values))
    if following is None:
        return StateColumn(keys, keys[:0], missing, text)
    return StateColumn(keys, following.spread(_narrow(later)), following.spread(~missing), text)


def _filled_labels(cells: Cells, kind: Kind | None) -> tuple[Kind, Any]:
    cells.require_filled()
    kind, values, absent = typed_labels(cells, kind)
    cells.refuse(absent, lambda cell: f"{cell} is not a finite number. Correct it, or remove the episode.")
    return kind, values


def _narrow(values: Any) -> Any:
    small = values.dtype == np.int64 and len(values) < _MOST_COMPARED and (np.abs(values) < 2**30).all()
    return values.astype(np.int32) if small else values


def joint_states(names: Sequence[str], columns: list[StateColumn]) -> tuple[Any, Ints, Ints]:
    """The sorted distinct states, the code of each row, and that of each next state that is known in every column.

    ``columns`` is emptied on the way, to free its memory.
    """
    rows, known = len(columns[0].keys), None
    if all(len(column.known) for column in columns):
        known = np.logical_and.reduce([column.known for column in columns])
    texts, keys = [column.text for column in columns], []
    while columns:
        column = columns.pop(0)
        keys.append(column.keys if known is None else np.concatenate([column.keys, column.after[known]]))
    codes, firsts = rank_rows(keys)
    states = {}
    for name, text in zip(names, texts, strict=True):
        values = keys.pop(0)[firsts]
        states[name] = plainest(values) if text is None else text.take(values).to_pandas()
    after = np.full(0 if known is None else len(known), UNKNOWN, np.int32)
    if known is not None:
        after[known] = codes[rows:]
    return pd.DataFrame(states, copy=False), codes[:rows], after


def code_states(
    episodes: Episodes, ended: Bools, layout: Layout, names: Sequence[str], kinds: Sequence[Kind | None]
) -> tuple[Any, Ints, Ints]:
    """The distinct states, each row's code, and that of each episode's final state. The table's columns are used up."""
    table, columns = episodes.table, []
    pairs = list(zip(layout.state, layout.next_state, strict=True))
    for index, pair in enumerate(pairs):
        columns.append(_checked_column(episodes, ended, *pair, kinds[index]))
        table.keep_only(position for later in pairs[index + 1 :] for position in later)
    states, codes, final = joint_states(names, columns)
    return states, codes, final if len(final) else np.full(len(ended), UNKNOWN, np.int32)


def _checked_column(
    episodes: Episodes, ended: Bools, position: int, next_position: int | None, kind: Kind | None
) -> StateColumn:
    """A column in the log's order, whose next states agree with the next rows. Only the final ones are kept."""
    table = episodes.table
    following = None if next_position is None else Cells.of(table, next_position)
    column = state_column(Cells.of(table, position), following, kind)
    keys = episodes.arrange(column.keys)
    if following is None:
        return StateColumn(keys, column.after, column.known, column.text)
    after, known = episodes.arrange(column.after), episodes.arrange(column.known)
    wrong = known[:-1] & (after[:-1] != keys[1:])
    if following.is_text and not known.all():
        foreign = ~known & ~episodes.arrange(following.spread(marks_a_gap(following)))
        wrong |= foreign[:-1]
        if (lost := foreign[episodes.last] & ~ended).any():
            row = episodes.row(int(episodes.last[lost.argmax()]))
            cause = f"{following.at(row)} is unlike every state, and the episode has not ended. Correct or clear it."
            raise table.fault(row, following.position, cause)
    if (place := episodes.first_inside(wrong)) is not None:
        row = episodes.row(place)
        raise table.fault(
            row,
            following.position,
            f"the next state is given as {column.label(after[place]) if known[place] else following.at(row)}, but "
            f"{episodes.name(place)} goes on from {column.label(keys[place + 1])} in "
            f"{table.beside(episodes.row(place + 1))}. Correct one of the two, or add the missing row.",
        )
    return StateColumn(keys, after[episodes.last], known[episodes.last], column.text)


def code_actions(cells: Cells, kind: Kind | None = None) -> tuple[tuple[Hashable, ...], Ints]:
    """The sorted distinct actions, and each row's code."""
    kind, values = _filled_labels(cells, kind)
    if kind == "text":
        _refuse_lookalikes(cells)
        codes, text = rank_text(values)
        return tuple(text.to_pylist()), cells.spread(codes)
    codes, firsts = rank_rows([values])
    return tuple(values[firsts].tolist()), cells.spread(codes)


def _loose(text: Any) -> Any:
    """What is left of labels without their case, spaces, width and a final full stop."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(text, "NFKD")), r"\s|\.$", "")


def _lookalikes(spellings: Any) -> tuple[int, int] | None:
    """The positions of two of these distinct labels that differ only by case or spaces."""
    keys = to_numpy(_loose(spellings).dictionary_encode().indices)
    repeats = keys != np.arange(len(keys))
    return (int(keys[repeats.argmax()]), int(repeats.argmax())) if repeats.any() else None


def _refuse_lookalikes(cells: Cells) -> None:
    written = pc.utf8_trim(cells.values.cast(cells.text.type), "\0")
    coded = pc.utf8_normalize(written, "NFD").dictionary_encode()
    if pair := _lookalikes(coded.dictionary):
        spelling = cells.spread(to_numpy(coded.indices))
        usual, rare = sorted(pair, key=lambda index: -np.count_nonzero(spelling == index))
        labels = [shown(written[pc.index(coded.indices, index).as_py()].as_py()) for index in (rare, usual)]
        raise cells.table.fault(
            int((spelling == rare).argmax()),
            cells.position,
            f"{labels[0]} differs only by case, spaces or a full stop from {labels[1]} in "
            f"{cells.table.beside(int((spelling == usual).argmax()))}. "
            "Spell them alike, or rename one if they are different actions.",
        )


def notes_on_states(states: Any) -> list[str]:
    """Unlike actions, states often differ by case alone on purpose, so they are kept apart."""
    notes = []
    for name, values in states.items():
        if values.dtype.kind not in "biuf" and len(distinct := values.unique()) <= _MOST_COMPARED:
            labels = list(distinct)
            if pair := _lookalikes(pa.array(labels)):
                first, second = (shown(labels[index]) for index in pair)
                notes.append(f"In {name!r}, {first} and {second} are taken as different states.")
    return notes
