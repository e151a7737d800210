"""Run the tables and experiments of Fyksen (2024), and save their data and figures."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from causal_rl.errors import InvalidInput, unknown
from causal_rl.experiments.bias import estimate_bias
from causal_rl.experiments.examples import worked_examples
from causal_rl.experiments.learning import random_mdp_agents, windy_river_agents
from causal_rl.experiments.results import Result
from causal_rl.files import FilePath, replacing, write_text
from causal_rl.limits import whole_number

EXPERIMENTS: dict[str, Callable[[int, bool, int | None], Result]] = {
    "tables": lambda *_: worked_examples(),
    "4.1": estimate_bias,
    "4.2": random_mdp_agents,
    "4.3": windy_river_agents,
}
MAX_JOBS = 256


def reproduce(
    experiment: str = "all",
    folder: FilePath | None = None,
    *,
    seed: int = 0,
    quick: bool = False,
    jobs: int | None = None,
) -> dict[str, Result]:
    """Run "tables", "4.1", "4.2", "4.3" or "all", and with a ``folder`` save CSV data and figures there.

    ``quick`` runs a small version. ``jobs`` is a number of processes, or -1 for every core; by default
    ``joblib.parallel_config`` decides. The results depend on the seed alone, however the work is shared out.

    >>> tables = reproduce("tables")["tables"].summary
    >>> tables.entry[~tables.agrees].tolist()
    ['causal(S0; A1 A0)', 'causal(S0; A1 A1)']
    """
    if (name := str(experiment)) != "all" and name not in EXPERIMENTS:
        raise unknown("experiment", name, [*EXPERIMENTS, "all"])
    seed = whole_number(seed, "seed")
    if jobs not in (None, -1):
        jobs = whole_number(jobs, "jobs", least=1, most=MAX_JOBS)
    if folder is not None:
        _require_writable(Path(folder))
    results = {}
    for chosen in EXPERIMENTS if name == "all" else [name]:
        result = EXPERIMENTS[chosen](seed, quick, jobs)
        results[chosen] = result if folder is None else _save(result, Path(folder))
    return results


def _require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InvalidInput(f"Cannot write into {folder}: {error.strerror}. Name another folder.") from None


def _save(result: Result, folder: Path) -> Result:
    stem = "tables" if result.experiment == "tables" else f"experiment-{result.experiment}"
    frames = {folder / f"{stem}.csv": result.data}
    figures = {}
    if result.summary is not result.data:
        from causal_rl.experiments.figures import figures_of

        frames[folder / f"{stem}-summary.csv"] = result.summary
        figures = {folder / f"{stem}{ending}.png": figure for ending, figure in figures_of(result).items()}
    for path, frame in frames.items():
        write_text(path, frame.to_csv(index=False, float_format="%.10g"))
    for path, figure in figures.items():
        with replacing(path) as scratch:
            figure.savefig(scratch, dpi=120)
    return replace(result, files=tuple(map(str, [*frames, *figures])))
