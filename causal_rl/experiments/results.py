"""What an experiment hands back, and how its independent runs are shared out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd

from causal_rl.progress import track
from causal_rl.records import Record, text_table


@dataclass(frozen=True, repr=False, eq=False)
class Result(Record):
    """One experiment. ``data`` is a data frame of every run, ``summary`` a short one, and ``files`` what was saved."""

    experiment: str
    title: str
    summary: Any
    data: Any
    files: tuple[str, ...] = ()

    def __str__(self) -> str:
        rows = ([_cell(value) for value in row] for row in self.summary.itertuples(index=False))
        saved = [f"Saved {path}" for path in self.files]
        return "\n".join([self.title, text_table(list(self.summary), rows), *saved])


def _cell(value: object) -> str:
    return ("" if np.isnan(value) else f"{round(value, 6):.4g}") if isinstance(value, float) else str(value)


def stream(*key: int) -> int:
    """A seed of its own for each key, so that no run depends on which others run, or where."""
    return int(np.random.SeedSequence(key).generate_state(1)[0])


def sweep(run: Callable[..., Any], cases: Sequence[tuple[Any, ...]], label: str, jobs: int | None) -> Any:
    """Join the frames of ``run(*case)`` in the order of the cases.

    A case holds a few numbers and no model. Dask would keep a large argument on one worker, and lose it with that.
    """
    frames = joblib.Parallel(n_jobs=jobs, return_as="generator")(joblib.delayed(run)(*case) for case in cases)
    return pd.concat(list(track(frames, label, len(cases))), ignore_index=True)
