"""Graphs and templates in files."""

import os
from pathlib import Path

from causal_rl.errors import InvalidInput, TooLarge
from causal_rl.files import FilePath, read_text, write_text
from causal_rl.formats.dagitty import parse_dagitty, to_dagitty
from causal_rl.formats.dot import parse_dot, to_dot
from causal_rl.formats.graph_syntax import MAX_FILE_BYTES
from causal_rl.graph.graph import Graph
from causal_rl.graph.template import Template
from causal_rl.limits import require_type

_DOT = (".dot", ".gv")
_DAGITTY = (".dagitty", ".dag", ".txt", "")


def read_graph(path: FilePath) -> Graph | Template:
    """The graph in a file, or the template where its names carry ``[t]``.

    ``.dot`` and ``.gv`` files are DOT, ``.bif`` files are Bayesian networks, and any other is DAGitty's model code.
    """
    suffix = _suffix(path)
    if suffix == ".bif":
        from causal_rl.formats.pgmpy import read_bif

        return read_bif(path).graph
    parse = parse_dot if suffix in _DOT else parse_dagitty
    return parse(read_text(path, MAX_FILE_BYTES), str(path))


def write_graph(graph: Graph | Template, path: FilePath) -> None:
    """Write a file that ``read_graph`` reads back as the same graph, in the format that its ending names."""
    suffix = _suffix(path)
    if suffix not in _DOT + _DAGITTY:
        advice = "BIF needs tables, so give an SCM to write_bif" if suffix == ".bif" else "For a picture, use draw"
        raise InvalidInput(f"Cannot write a graph as {suffix}. Use .dagitty or .dot. {advice}.")
    text = to_dot(graph) if suffix in _DOT else to_dagitty(graph)
    if len(text.encode()) > MAX_FILE_BYTES:
        raise TooLarge(f"{path} would pass the limit of {MAX_FILE_BYTES / 1e6:,.0f} MB. Write the Template instead.")
    write_text(path, text)


def _suffix(path: FilePath) -> str:
    require_type(path, str | os.PathLike, "a file's path")
    return Path(path).suffix.lower()
