"""Cells as the labels of states, actions and episodes: numbers or Booleans where all plainly are, and else text."""

from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causal_rl.arrays import Bools, Ints
from causal_rl.logs.cells import TEXT, Cells, to_numpy
from causal_rl.logs.numbers import cast_or_none, holding, looks_numeric, matching, parse_numbers
from causal_rl.logs.ranking import rank_rows

Kind: TypeAlias = Literal["number", "flag", "text"]

_GAP = r"(?i)^(|na|n/a|nan|<na>|null|none|nil|-?inf(inity)?|[-?.]|#.*)$"
# A column with more distinct fractions than this holds measurements.
_MANY_FRACTIONS = 50
_EXACT = 2**53
_SAMPLE = 1000
_WIDEST_PACKED = 64


def kind_of_dtype(dtype: Any) -> Kind:
    return "flag" if dtype.kind == "b" else "number" if dtype.kind in "iuf" else "text"


def marks_a_gap(cells: Cells) -> Bools:
    """For each value, whether it is how programs write a missing number."""
    return matching(cells.text, _GAP)


def typed_labels(cells: Cells, kind: Kind | None = None) -> tuple[Kind, Any, Bools]:
    """The column's kind, its values as that kind, and whether each of them is missing or of another kind.

    Text comes as an Arrow array, and the others as numpy arrays.
    """
    if kind in (None, "number") and (whole := _whole_numbers(cells)) is not None:
        return "number", whole, cells.blank
    kind = kind or _kind_of(cells)
    if kind == "text":
        return kind, cells.text, cells.blank
    if kind == "flag":
        true, false = (matching(cells.text, f"(?i)^({words})$") for words in (r"true|1(\.0)?", r"false|0(\.0)?"))
        return kind, true, ~(true | false)
    numbers = parse_numbers(cells)
    absent = ~np.isfinite(numbers)
    return kind, plainest(np.where(absent, 0.0, numbers) if absent.any() else numbers), absent


def labels_of(cells: Cells) -> Any:
    """The values as an array for pandas."""
    kind, values, absent = typed_labels(cells)
    if kind == "number" and (absent & ~cells.blank).any():
        return parse_numbers(cells)
    return values.to_pandas().array if kind == "text" else values


def plainest(numbers: Any) -> Any:
    """Whole numbers as integers, however they were stored."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64, copy=False) if numbers.dtype.kind in "iu" else numbers
    for part in (numbers[:_SAMPLE], numbers):
        if not ((part == np.rint(part)) & (np.abs(part) < _EXACT)).all():
            return numbers
    return numbers.astype(np.int64)


def _whole_numbers(cells: Cells) -> Ints | None:
    """The values, if all are integers of 64 bits that are written in the one plain way."""
    values = cells.values
    if cells.is_text:
        values = pc.if_else(cells.blank, None, cells.text) if cells.blank.any() else cells.text
    elif not pa.types.is_integer(values.type):
        return None
    if (whole := cast_or_none(values, pa.int64())) is None or whole.null_count == len(whole):
        return None
    if cells.is_text:
        padded = pc.or_(pc.starts_with(values, "0"), pc.starts_with(values, "-0"))
        if pc.any(pc.not_equal(values.filter(padded), "0")).as_py():
            return None
    numbers: Ints = to_numpy(whole.fill_null(0) if whole.null_count else whole)
    return numbers


def _kind_of(cells: Cells) -> Kind:
    if not cells.is_text:
        kind = cells.values.type
        return "flag" if pa.types.is_boolean(kind) else "number" if pa.types.is_floating(kind) else "text"
    text = cells.text.filter(~cells.blank)
    if not len(text):
        return "text"
    if matching(text[:1], "(?i)^(true|false)$").all():
        return "flag" if matching(text, "(?i)^(true|false)$").all() else "text"
    if not (looks_numeric(text[:_SAMPLE]) | matching(text[:_SAMPLE], _GAP)).all():
        return "text"
    # Padded numbers, signed ones and very long ones are codes, which would not survive as floats.
    if matching(text, r"^(-?0\d|\+|-?\d{16,}$)").any():
        return "text"
    if not (numeric := looks_numeric(text)).all():
        if matching(text.filter(~numeric), _GAP).all() and _count_fractions(text.filter(numeric)) > _MANY_FRACTIONS:
            cells.refuse(
                marks_a_gap(cells) & ~cells.blank,
                lambda cell: f"this column holds measurements, and {cell} is none. Fill it in, or remove the episode.",
            )
        return "text"
    return "text" if _holds_pairs(cells, text) else "number"


def _count_fractions(text: Any) -> int:
    return len(text.filter(matching(text, r"[.,]\d*[1-9]")).unique())


def _holds_pairs(cells: Cells, text: Any) -> bool:
    """Whether "1,2" is a label, such as a square of a grid, rather than a number with a decimal comma."""
    commas = holding(text, ",")
    if not commas.any() or holding(text, ".").any() or matching(text, r",\d{4}").any():
        return False
    if cells.table.delimiter in ("", ","):
        return True
    # As numbers, "1,1" and "1,10" would become one.
    distinct = text.filter(commas).unique()
    return len(pc.utf8_rtrim(distinct, "0").unique()) < len(distinct)


def rank_text(text: Any) -> tuple[Ints, Any]:
    """Each text's place among the sorted distinct ones, and those."""
    coded = text.dictionary_encode()
    order = to_numpy(pc.sort_indices(coded.dictionary))
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return places[to_numpy(coded.indices)], coded.dictionary.take(order)


def episode_ids(cells: Cells, kind: Kind | None = None) -> Any:
    """Numbers in a numpy array, or text in an Arrow array. Written ids are numbers only if whole: 1.1 is not 1.10."""
    cells.require_filled("Write the episode's id on each of its rows.")
    if kind == "text":
        return cells.text
    if (whole := _whole_numbers(cells)) is not None:
        return whole
    if pa.types.is_floating(cells.values.type):
        numbers = to_numpy(cells.values)
        cells.refuse(
            np.abs(numbers) >= _EXACT,
            lambda cell: f"{cell} is a float too large to tell ids apart. Store the ids as integers or text.",
        )
        return plainest(numbers)
    if all(matching(text, r"^(0|-?[1-9]\d{0,14})([.,]0+)?$").all() for text in (cells.text[:1], cells.text)):
        return to_numpy(pc.replace_substring_regex(cells.text, r"[.,]0+$", "").cast(pa.int64()))
    return cells.text


def rank_ids(ids: Any) -> tuple[Ints | None, Any]:
    """Each id's place among the sorted distinct ones, or None where it is there already; and those, as an index.

    Shorter text sorts first, so that ep2 comes before ep10 as 2 does before 10.
    """
    if isinstance(ids, np.ndarray):
        if (ids[1:] > ids[:-1]).all():
            return None, pd.Index(ids)
        places, rows = rank_rows([ids])
        return places, pd.Index(ids[rows])
    lengths = to_numpy(pc.binary_length(ids))
    growth = np.diff(lengths)
    if (growth >= 0).all() and ((growth > 0) | to_numpy(pc.greater(ids[1:], ids[:-1]))).all():
        return None, pd.Index(ids.to_pandas())
    places, rows = rank_rows([lengths, *_sort_keys(ids, int(lengths.max()))])
    return places, pd.Index(ids.take(rows).to_pandas())


def _sort_keys(text: Any, longest: int) -> list[Any]:
    """Columns of integers that sort as the texts do. Eight bytes to an integer sort far faster than strings."""
    if longest > _WIDEST_PACKED:
        return [rank_text(text)[0]]
    width = -(-longest // 8) * 8
    padded = pc.ascii_rpad(text.cast(TEXT), width, "\0")
    words = np.frombuffer(padded.buffers()[2], ">u8", len(text) * width // 8).reshape(len(text), -1)
    return [word.astype(np.uint64) for word in words.T]
