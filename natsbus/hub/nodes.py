"""A hub as one node of a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from natsbus.hub.auth.invites import parse_url
from natsbus.hub.layout import DEFAULT_PORT, LINK_OFFSET, HubIdentity, is_ip, listen
from natsbus.protocol.errors import BusError

SIZES = (3, 5)


@dataclass(frozen=True)
class Node:
    cluster: tuple[tuple[str, int], ...]  # each node's host and port
    index: int  # which of them this is

    def applied_to(self, identity: HubIdentity) -> HubIdentity:
        """The identity of a hub that is this node.

        It binds every interface unless its address is here: a name may mean loopback on its own machine, and
        behind NAT no interface has the address.
        """
        host, port = self.cluster[self.index]
        bound = host if host == "localhost" or (is_ip(host) and _is_here(host)) else "0.0.0.0"
        return replace(identity, host=bound, port=port, fixed=True, nodes=self.cluster, node=self.index)


def node_in(cluster: Sequence[str], own: str) -> Node:
    """Parse `--cluster`. Without `own`, this node is the one whose address is on this machine."""
    nodes = tuple(
        parse_url(text, DEFAULT_PORT) for given in cluster for text in given.split(",") if text.strip()
    )
    if len(nodes) not in SIZES or len(set(nodes)) != len(nodes):
        fix = "Give them as --cluster HOST1,HOST2,HOST3, each with :PORT where it is not 14222."
        raise BusError("invalid", "A cluster has three or five nodes, each with its own address.", fix)
    if any(port + LINK_OFFSET > 65535 for _, port in nodes):
        raise BusError("invalid", f"A node's port is at most {65535 - LINK_OFFSET}.", "Choose a lower one.")
    if own:
        mine = [node for node in nodes if node == parse_url(own, DEFAULT_PORT)]
    else:
        mine = [(host, port) for host, port in nodes if _is_here(host)]
    if len(mine) != 1:
        problem = "It is not clear which of those nodes this machine is."
        raise BusError("invalid", problem, "Add --node with its address, spelled as in --cluster.")
    return Node(nodes, nodes.index(mine[0]))


def _is_here(host: str) -> bool:
    try:
        listen(host, 0)
    except OSError:
        return False
    return True
