"""How results print."""

from collections.abc import Iterable, Sequence


class Record:
    """Base of results, declared with ``@dataclass(frozen=True, repr=False)``: they show their text everywhere."""

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def __repr__(self) -> str:
        return str(self)


def printable(label: object) -> str:
    """A user's label with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(label))


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain aligned columns: the first to the left, the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for first, *rest in cells
    )
