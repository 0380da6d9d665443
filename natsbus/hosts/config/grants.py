"""Adding to a host's settings the rule that lets an agent call our tools, and taking it back.

Such a rule does not show who wrote it. One that the user had before is theirs, and stays.
"""

from natsbus.hosts.config.merge import Tree, like

_SHORTHANDS = {"permission": "*"}  # a word in place of such a table stands for this one key


def granted(theirs: Tree, grant: Tree) -> Tree:
    """A key such as `natsbus_*` is left out if the user has a rule for any tool that it would cover."""
    result = dict(theirs)
    for key, value in grant.items():
        if key in _SHORTHANDS and isinstance(word := theirs.get(key), str):
            if word not in value.values():
                result[key] = {_SHORTHANDS[key]: word, **value}
        elif isinstance(value, dict):
            result[key] = granted(like(value, theirs, key), value)
        elif isinstance(value, list):
            present = like(value, theirs, key)
            result[key] = present + [item for item in value if item not in present]
        elif not any(own.startswith(key.removesuffix("_*")) for own in theirs):
            result[key] = value
    return result


def withdrawn(theirs: Tree, grant: Tree, before: Tree) -> Tree:
    """`before` holds the settings from before the installation. An emptied key goes unless it is there."""
    result = dict(theirs)
    for key in grant.keys() & theirs.keys():
        value, found, earlier = grant[key], theirs[key], before.get(key)
        if isinstance(value, dict) and isinstance(found, dict):
            result[key] = withdrawn(found, value, earlier if isinstance(earlier, dict) else {})
            if isinstance(earlier, str) and result[key] == {_SHORTHANDS.get(key): earlier}:
                result[key] = earlier
        elif isinstance(value, list) and isinstance(found, list):
            own = earlier if isinstance(earlier, list) else []
            result[key] = [item for item in found if item not in value or item in own]
        elif found == value != earlier:
            del result[key]
        if result.get(key) in ({}, []) and key not in before:
            del result[key]
    return result
