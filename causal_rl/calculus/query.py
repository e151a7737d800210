"""Read a query such as P(Y | do(X), Z)."""

import re
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, UnexpectedInput

from causal_rl.errors import InvalidInput, TooLarge

MAX_QUERY_LENGTH = 100_000

_GRAMMAR = r"""
    start: _OPEN variables ("|" _condition ("," _condition)*)? ")"
    _condition: action | variable
    action: _DO variables ")"
    variables: variable ("," variable)*
    variable: (NAME | QUOTED) ("=" (NAME | QUOTED))?

    _OPEN.2: /pr?\s*\(/i
    _DO.2: /do\s*\(/i
    NAME: /[^\s,|()="'][^\s,|()="]*/
    QUOTED: /"(\\.|[^"\\])*"/ | /'(\\.|[^'\\])*'/
    %ignore /\s+/
"""


class Query(NamedTuple):
    outcome: tuple[str, ...]
    do: tuple[str, ...]
    given: tuple[str, ...]


@cache
def _parser() -> Any:
    return Lark(_GRAMMAR, parser="lalr")


def parse_query(text: str) -> Query:
    """The variables of a query. A name may be quoted, and values, as in do(X=1), are read past.

    >>> parse_query('P(Y | do(X=1), "blood pressure")')
    Query(outcome=('Y',), do=('X',), given=('blood pressure',))
    """
    if len(text) > MAX_QUERY_LENGTH:
        raise TooLarge(f"The query has {len(text):,} characters, and the limit is {MAX_QUERY_LENGTH:,}.")
    try:
        outcome, *conditions = _parser().parse(text).children
    except UnexpectedInput as error:
        at = error.pos_in_stream or 0
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = "it ends too soon" if ended else f"{text[at : at + 20]!r} at character {at + 1} is not expected"
        raise InvalidInput(
            f"Cannot read the query: {place}. Write it like P(Y | do(X), Z), and quote a name that has spaces."
        ) from None
    return Query(
        _names(outcome),
        _names(*(condition for condition in conditions if condition.data == "action")),
        _names(*(condition for condition in conditions if condition.data == "variable")),
    )


def _names(*trees: Any) -> tuple[str, ...]:
    tokens = (node.children[0] for tree in trees for node in tree.iter_subtrees_topdown() if node.data == "variable")
    return tuple(_unquoted(str(token)) for token in tokens)


def _unquoted(name: str) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", name[1:-1]) if name[0] in "\"'" else name
