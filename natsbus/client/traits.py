"""How a client behaves and what it may do. Its `view` only says how next steps are spelled."""

from typing import NamedTuple

from natsbus.settings import Settings


class Traits(NamedTuple):
    """The defaults are those of a Python program."""

    gives_name: bool = True  # it sends its name as `as`; otherwise the coordinator finds its member
    onlooker: bool = False  # a person may be at the keyboard, so a read is no sign of a member's life
    confined: bool = False  # it may attach only files from its own folder
    may_act_as_person: bool = True
    sliced: bool = False  # a result must fit its page, so long bodies come in slices
    joins_opened: bool = False  # its first send or wait joins a room that it has opened
    stays_connected: bool = False  # its connection ends only with it, which tells when a job has ended
    wakeable: bool = False  # mail starts a turn of its model, which therefore need not wait
    splits_asks: bool = True  # it makes one request for each agent of an `ask` to several
    confirms_answers: bool = True  # going on after `ask` proves that the answer arrived


PROGRAM = Traits()
# A model chooses these calls, and its host may drop a result. Its machine may be one that acts as a person.
MODEL = Traits(
    gives_name=False,
    confined=True,
    may_act_as_person=False,
    sliced=True,
    joins_opened=True,
    stays_connected=True,
    confirms_answers=False,
)


def command_traits(settings: Settings) -> Traits:
    """A command confirms what it has printed by itself."""
    return Traits(gives_name=bool(settings.name), onlooker=not settings.name, confirms_answers=False)
