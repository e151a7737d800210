"""causal-rl identify"""

from typing import Annotated

import typer

import causal_rl as cr
from causal_rl.cli.graph_options import (
    GraphFile,
    Horizon,
    LatexFlag,
    estimand_data,
    load_graph,
    refusal_data,
    refusal_text,
)
from causal_rl.cli.output import JsonFlag, show


def identify(
    graph: GraphFile,
    query: Annotated[str, typer.Argument(help='Such as "P(Y | do(X), Z)". Quote a name that has spaces.')],
    horizon: Horizon = None,
    steps: Annotated[bool, typer.Option("--steps", help="Print the derivation too.")] = False,
    latex: LatexFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the formula that gives an effect from observed variables, or the hedge that rules one out.

    Example: causal-rl identify graphs/front_door.dagitty "P(Y | do(X))" --steps
    """
    from causal_rl.calculus.query import parse_query

    asked = parse_query(query)
    try:
        estimand = cr.identify(load_graph(graph, horizon), *asked)
    except cr.NotIdentifiable as error:
        show(refusal_text(error, latex), refusal_data(error), as_json)
        return
    if as_json:
        show("", estimand_data(estimand), as_json)
    else:
        print(estimand.latex(steps) if latex else estimand.derivation() if steps else estimand)
