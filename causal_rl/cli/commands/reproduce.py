"""causal-rl reproduce"""

from pathlib import Path
from typing import Annotated

import typer

from causal_rl.cli.output import JsonFlag, show


def reproduce(
    experiment: Annotated[str, typer.Argument(help="tables, 4.1, 4.2, 4.3 or all.")] = "all",
    out: Annotated[
        Path | None, typer.Option(help="Folder for data and figures. By default results/seed-N, or seed-N-quick.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the models and every run.")] = 0,
    quick: Annotated[bool, typer.Option("--quick", help="Run a small version.")] = False,
    jobs: Annotated[int | None, typer.Option(help="Processes. By default one a core, or one with --quick.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run the tables and experiments of Fyksen's thesis on causal planning.

    Example: causal-rl reproduce 4.3 --out results
    """
    from causal_rl.cluster import on_cluster
    from causal_rl.experiments import reproduction

    folder = out or Path("results", f"seed-{seed}-quick" if quick else f"seed-{seed}")
    if jobs is None and not quick:
        jobs = -1
    with on_cluster(scheduler):
        results = reproduction.reproduce(experiment, folder, seed=seed, quick=quick, jobs=jobs)
    data = {
        name: {"title": result.title, "summary": result.summary.to_dict("records"), "files": result.files}
        for name, result in results.items()
    }
    show("\n\n".join(map(str, results.values())), data, as_json)
