"""The options that name a log's columns, for every subcommand that reads a log."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import typer

from causal_rl.cli.output import split_names

# Keywords for read_logs, scan_logs and open_logs.
LogColumns: TypeAlias = dict[str, Any]

_HELP = {
    "episode": "The column of episode ids.",
    "step": "The column that orders an episode's rows: whole numbers or timestamps.",
    "state": "The column of the state, or several with commas between them.",
    "action": "The column of the action.",
    "reward": "The column of the reward.",
    "next_state": "The next state's columns, one for each of --state.",
    "terminated": "The column that flags a true end.",
    "truncated": "The column that flags an episode that was only cut off.",
}
_OPTIONS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[str | None, typer.Option(help=text, metavar="NAMES" if "state" in name else "NAME")],
    )
    for name, text in _HELP.items()
]


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a subcommand --episode, --step, --state and the rest. It gets those given in its parameter ``columns``.

    Example::

        @with_log_options
        def size(log: Path, columns: LogColumns, as_json: JsonFlag = False) -> None:
            print(len(cr.read_logs(log, **columns)))
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: text for name in _HELP if (text := arguments.pop(name, None)) is not None}
        columns = {name: split_names(text) if "state" in name else text for name, text in given.items()}
        command(columns=columns, **arguments)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "columns"]
    parameters = [*own, *_OPTIONS]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
