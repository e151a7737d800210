"""Progress of long work: shown on a terminal, silent in a pipe."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    if sys.stderr is None or not sys.stderr.isatty():
        return items
    from rich import console, markup, progress

    return progress.track(
        items, markup.escape(description), total=total, console=console.Console(stderr=True), transient=True
    )
