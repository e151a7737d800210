import typer
from typer.testing import CliRunner

from causal_rl.cli.log_options import LogColumns, with_log_options


def test_options_become_keywords():
    app, calls = typer.Typer(), []

    @app.command()
    @with_log_options
    def size(log: str, columns: LogColumns, horizon: int = 1) -> None:
        """Count the rows."""
        calls.append((log, columns, horizon))

    CliRunner().invoke(app, ["plays.csv"])
    CliRunner().invoke(app, ["plays.csv", "--state", "a, b", "--next-state", "c,d", "--step", "t", "--horizon", "3"])
    assert calls == [
        ("plays.csv", {}, 1),
        ("plays.csv", {"step": "t", "state": ["a", "b"], "next_state": ["c", "d"]}, 3),
    ]
