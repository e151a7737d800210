"""Which column of a table plays which role in a log."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from causal_rl.errors import InvalidInput, UnknownName, unknown
from causal_rl.logs.table import Request, name_key

# Other usual names, taken where a table lacks the role's own.
_ALIASES = {
    "episode": ("episode_id",),
    "step": ("timestep", "timestamp"),
    "terminated": ("done", "terminal"),
    "truncated": ("timeout",),
}


@dataclass(frozen=True)
class Layout:
    """The position of each role's column in the header, or None. ``next_state`` has an entry for each of ``state``."""

    episode: int
    step: int | None
    state: tuple[int, ...]
    action: int
    reward: int
    next_state: tuple[int | None, ...]
    terminated: int | None
    truncated: int | None

    @property
    def roles(self) -> dict[int, str]:
        roles: dict[int, str] = {}
        for role, place in vars(self).items():
            for position in place if isinstance(place, tuple) else (place,):
                if position is not None:
                    roles.setdefault(position, role)
        return roles


@dataclass(frozen=True)
class ColumnNames:
    """The names that the caller gave; None leaves a role its default."""

    episode: Any = None
    step: Any = None
    state: Any = None
    action: Any = None
    reward: Any = None
    next_state: Any = None
    terminated: Any = None
    truncated: Any = None

    def __post_init__(self) -> None:
        for role in ("state", "next_state"):
            if getattr(self, role) is not None:
                object.__setattr__(self, role, _listed(getattr(self, role)))
        if not self.states or len(set(self.states)) < len(self.states):
            raise InvalidInput(f"state must name one column, or several different ones, not {self.state!r}.")
        if len(self.next_states) != len(self.states):
            raise InvalidInput(
                f"next_state names {len(self.next_states)} columns and state {len(self.states)}. "
                "Give one for each column of the state, in the same order."
            )

    @property
    def states(self) -> list[str]:
        return ["state"] if self.state is None else list(self.state)

    @property
    def next_states(self) -> list[str]:
        return [f"next_{name}" for name in self.states] if self.next_state is None else list(self.next_state)

    @property
    def request(self) -> Request:
        single = [str(name or role) for role, name in vars(self).items() if "state" not in role]
        expected = [*single, *self.states, *self.next_states, *(name for more in _ALIASES.values() for name in more)]
        return Request(expected, lambda place, header: self.layout(place, header).roles)

    def layout(self, place: str, header: Sequence[str]) -> Layout:
        """Find the columns, whatever their case and spacing."""
        search = _Header(place, header)
        state = tuple(search.require("state", name) for name in self.states)
        given = {role: name for role, name in vars(self).items() if name is not None and "state" not in role}
        found: dict[str, Any] = {role: search.require(role, str(name)) for role, name in given.items()}
        taken = set(found.values())
        for role in ("episode", "step", "action", "reward", "terminated", "truncated"):
            if role not in found:
                others = (search.find(name) for name in _ALIASES.get(role, ()))
                found[role] = search.find(role)
                if found[role] is None:
                    found[role] = next((other for other in others if other not in (None, *state, *taken)), None)
                if found[role] is None and role in ("episode", "action", "reward"):
                    raise search.missing(role, role)
                if found[role] in taken and role in ("terminated", "truncated"):
                    found[role] = None
        if self.next_state is not None:
            following: list[int | None] = [search.require("next_state", name) for name in self.next_states]
        else:
            following = [search.find(name) for name in self.next_states]
            if following == [None] and search.find("state") is None:
                following = [search.find("next_state")]
        return Layout(state=state, next_state=tuple(following), **found)


class _Header:
    def __init__(self, place: str, names: Sequence[str]) -> None:
        self.place, self.names, self.keys = place, names, [name_key(name) for name in names]

    def find(self, name: str) -> int | None:
        key = name_key(name)
        alike = [position for position, other in enumerate(self.keys) if other == key]
        found = [position for position in alike if self.names[position] == name] or alike
        if len(found) > 1:
            raise InvalidInput(
                f"{self.place}: columns {found[0] + 1} and {found[1] + 1} could both be {name!r}. Rename one of them."
            )
        return found[0] if found else None

    def require(self, role: str, name: str) -> int:
        position = self.find(name)
        if position is None:
            raise self.missing(role, name)
        return position

    def missing(self, role: str, name: str) -> UnknownName:
        named = [other[:60] for other in self.names if other]
        problem = str(unknown("column", name, named))
        if problem.endswith("?"):
            problem += f" The columns are {', '.join(map(repr, named[:20]))}{', ...' if named[20:] else '.'}"
        option = role.replace("_", "-")
        return UnknownName(f"{self.place}: {problem} Name the right one with --{option}, or {role}= in Python.")


def _listed(names: Any) -> list[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return [str(name) for name in (names if several else [names])]
