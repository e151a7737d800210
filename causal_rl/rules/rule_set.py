"""All the rules of a domain."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causal_rl.errors import InvalidInput, UnknownName, unknown
from causal_rl.records import Record
from causal_rl.rules.experience import Experience
from causal_rl.rules.rule import Label, Rule, in_words


class _NoSuchRule(UnknownName, KeyError):
    """Also a KeyError, so that ``in`` and ``get`` work as on any mapping."""

    __str__ = Exception.__str__


class Rules(Record, Mapping[tuple[Label, Label], Rule]):
    """A read-only mapping from (action, effect) to its ``Rule``. ``relations`` are those that were candidates."""

    relations: tuple[str, ...]
    _rules: dict[tuple[Label, Label], Rule]

    def __init__(self, rules: Iterable[Rule], relations: Iterable[str] = ()) -> None:
        listed = list(rules)
        keyed = {(rule.action, rule.effect): rule for rule in listed}
        if len(keyed) < len(listed):
            raise InvalidInput("Two rules have the same action and effect. Join their conditions into one rule.")
        known = dict.fromkeys([*relations, *(parent for rule in listed for parent in rule.parents)])
        vars(self).update(_rules=keyed, relations=tuple(known))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Rules cannot change. Build new ones with another {name}.")

    def __getitem__(self, key: tuple[Label, Label]) -> Rule:
        if key not in self._rules:
            raise _NoSuchRule(
                f"{unknown('action and effect', key, self._rules)} Only effects that were seen get a rule."
            )
        return self._rules[key]

    def __contains__(self, key: object) -> bool:
        return key in self._rules

    def __iter__(self) -> Iterator[tuple[Label, Label]]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def predict(self, experience: Any) -> Any:
        """The likeliest effect in each row of a table of relations and actions; None where no rule gives one."""
        used = dict.fromkeys(parent for rule in self.values() for parent in rule.parents)
        table = Experience(experience, used)
        actions, flags = table.coded("action"), {name: table.flags(name) for name in used}
        by_action: dict[Label, list[Rule]] = {}
        for rule in self.values():
            by_action.setdefault(rule.action, []).append(rule)
        effects = np.full(table.rows, None, object)
        for number, rows in pd.Series(actions.codes).groupby(actions.codes).indices.items():
            best = np.zeros(len(rows))
            for rule in by_action.get(actions.labels[number], []):
                chance = rule.chance({name: flags[name][rows] for name in rule.parents})
                effects[rows[chance > best]] = rule.effect
                best = np.maximum(best, chance)
        return effects

    def to_frame(self) -> pd.DataFrame:
        """One row for each rule."""
        figures = ["probability", "low", "high", "otherwise", "support", "reward", "method"]
        rows = [
            [*key, in_words(rule.terms) or "always", *(getattr(rule, name) for name in figures)]
            for key, rule in self.items()
        ]
        return pd.DataFrame(rows, columns=["action", "effect", "condition", *figures])

    def __str__(self) -> str:
        return "\n".join(map(str, self.values())) or "No rules"
