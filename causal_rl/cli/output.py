"""What all subcommands share: the --json flag, lists of names, and printing."""

import csv
import json
from contextlib import suppress
from typing import Annotated, Any

import typer

from causal_rl.records import json_ready

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


def split_names(text: str | None) -> list[str]:
    """The names in a comma-separated option, where quotes hold one that has a comma, or in a JSON list."""
    with suppress(ValueError, RecursionError):
        if text and text.startswith("["):
            return list(map(str, json.loads(text)))
    rows = csv.reader((text or "").splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def show(text: object, data: Any, as_json: bool) -> None:
    """Print ``text`` as it is, with no markup read in it, or else ``data`` as strict JSON."""
    print(json.dumps(json_ready(data), indent=2) if as_json else text)
