"""Tables from files as people save them."""

from typing import Any

import pandas as pd

from causal_rl.arrays import Bools
from causal_rl.errors import InvalidInput

_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}


def read_table(source: Any) -> Any:
    """A file, or a data frame, as a data frame."""
    if isinstance(source, pd.DataFrame):
        return source
    if str(source).endswith(".parquet"):
        return pd.read_parquet(source)
    return pd.read_csv(source, keep_default_na=False, na_values=[""])


def as_flags(column: Any) -> Bools:
    """A column of TRUE/FALSE, yes/no or 1/0 as Booleans."""
    flags = column.astype(str).str.strip().str.lower().map(_FLAGS)
    if flags.isna().any():
        raise InvalidInput(f"Column {column.name!r}: {column[flags.isna()].iloc[0]!r} is neither true nor false.")
    result: Bools = flags.to_numpy(bool)
    return result
