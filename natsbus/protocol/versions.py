"""Comparing the versions of natsbus on a hub and on its machines."""

import re


def release(version: str) -> list[int]:
    """A version's first three numbers, for comparing."""
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]]
