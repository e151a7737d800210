"""What all subcommands share: the --json flag, lists of names, and printing."""

import json
import math
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


def split_names(text: str | None) -> list[str]:
    """The names in a comma-separated option."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def show(text: object, data: Any, as_json: bool) -> None:
    """Print ``text`` as it is, with no markup read in it, or else ``data`` as strict JSON."""
    print(json.dumps(_plain(data), indent=2) if as_json else text)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)
