"""Adding our settings to a host's, and taking them out again, as plain data."""

import re
from dataclasses import dataclass
from typing import Any

Tree = dict[str, Any]

_OUR_KEY = "natsbus"
_OUR_HOOK = re.compile(r"\bnatsbus'? hook (\w+) --host ")


@dataclass(frozen=True)
class Default:
    """A value that gives way to the user's own. It goes only with all else that is ours."""

    value: Any


class Extended(Default):
    """A list under our own key, to which the user may add."""


class Added(Default):
    """One of the host's own settings. It gives way to the user's, and `uninstall` takes it out again."""


class Chosen(Added):
    """The same, where the user has agreed to this value. `uninstall` puts the earlier one back."""


def merged(theirs: Tree, ours: Tree, *, owned: bool = False) -> Tree:
    """Lists are shared with the user, except under a key of our own."""
    result = dict(theirs)
    for key, value in ours.items():
        if isinstance(value, Chosen):
            result[key] = value.value
        elif isinstance(value, Extended):
            present = like(value.value, theirs, key)
            result[key] = present + [item for item in value.value if item not in present]
        elif isinstance(value, Default):
            result.setdefault(key, value.value)
        elif isinstance(value, dict):
            result[key] = merged(like(value, theirs, key), value, owned=owned or key == _OUR_KEY)
        elif isinstance(value, list) and not owned:
            result[key] = _merged_list(like(value, theirs, key), value)
        else:
            result[key] = value
    return result


def stripped(theirs: Tree, ours: Tree, before: Tree) -> Tree:
    """What that leaves empty goes too, unless it was there `before` the installation."""
    result = dict(theirs)
    for key in ours.keys() & theirs.keys():
        value, found, earlier = ours[key], theirs[key], before.get(key)
        if key == _OUR_KEY or (isinstance(value, Added) and found == value.value and key not in before):
            del result[key]
        elif isinstance(value, Added) and found == value.value:
            result[key] = earlier
        elif isinstance(value, dict) and isinstance(found, dict):
            if key == "hooks":  # the user may have moved ours to any event
                value = {event: [] for event in found}
            result[key] = stripped(found, value, earlier if isinstance(earlier, dict) else {})
        elif isinstance(value, list) and isinstance(found, list):
            result[key] = _others(found, value)
        if result.get(key) in ({}, []) and result[key] != found and key not in before:
            del result[key]
    added = {key: v.value for key, v in ours.items() if isinstance(v, Default) and key not in before}
    return {} if result != theirs and result == added else result


def _merged_list(items: list[Any], ours: list[Any]) -> list[Any]:
    """Our items follow the user's. A hook keeps what the user has tuned in its earlier version."""
    present = [leaf for leaf in _leaves(items) if _is_ours(leaf, ours)]
    earlier = {_hook_event(leaf): leaf for leaf in present if isinstance(leaf, dict)}

    def filled(item: Any) -> Any:
        if group := _group(item):
            return item | {"hooks": [filled(leaf) for leaf in group]}
        if not isinstance(item, dict):
            return item
        tuned = earlier.get(_hook_event(item), {})
        return {
            key: tuned.get(key, value.value) if isinstance(value, Default) else value
            for key, value in item.items()
        }

    wanted = [filled(item) for item in ours]
    return items if present == _leaves(wanted) else _others(items, ours) + wanted


def like(value: Any, theirs: Tree, key: str) -> Any:
    """Their value at this key, which must be of the same type as ours."""
    found = theirs.get(key)
    if found is not None and not isinstance(found, type(value)):
        raise ValueError(f"`{key}` is not {'a list' if isinstance(value, list) else 'a table of settings'}")
    return found or type(value)()


def _group(item: Any) -> list[Any] | None:
    """Most hosts put their hooks in groups."""
    hooks = item.get("hooks") if isinstance(item, dict) else None
    return hooks if isinstance(hooks, list) and hooks else None


def _leaves(items: list[Any]) -> list[Any]:
    return [leaf for item in items for leaf in _group(item) or [item]]


def _hook_event(leaf: Any) -> str:
    """Which of our hooks this runs or permits, if any."""
    if isinstance(leaf, dict):
        if (leaf.get("server"), leaf.get("tool")) == ("natsbus", "hook"):
            given = leaf.get("input")
            return str(given.get("event") if isinstance(given, dict) else given)
        leaf = leaf.get("command") or leaf.get("bash")
    found = _OUR_HOOK.search(str(leaf))
    return found[1] if found else ""


def _is_ours(leaf: Any, ours: list[Any]) -> bool:
    return leaf in ours or bool(_hook_event(leaf))


def _others(items: list[Any], ours: list[Any]) -> list[Any]:
    kept = []
    for item in items:
        if not (group := _group(item)):
            kept += [] if _is_ours(item, ours) else [item]
        elif rest := _others(group, ours):
            kept.append(item | {"hooks": rest})
    return kept
