"""Logs that are read a piece at a time."""

from typing import Any

from causal_rl.logs.logs import Logs
from causal_rl.logs.reading import read_logs


def open_logs(source: Any, **columns: Any) -> Logs:
    """Read a log."""
    return read_logs(source, **columns)
