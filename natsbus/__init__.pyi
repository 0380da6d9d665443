# Written by `make docs`.
# ruff: noqa
# fmt: off
"""What `natsbus` exports, for editors and type checkers."""

from natsbus.checks.readiness import Readiness as Readiness, ready as ready
from natsbus.client.bus import Bus as Bus, ServedEntry as ServedEntry, connect as connect
from natsbus.packets import Packets as Packets
from natsbus.protocol.entries import AttachedFile as AttachedFile, Entry as Entry, Run as Run
from natsbus.protocol.errors import BusError as BusError
from natsbus.protocol.ops import Result as Result
from natsbus.protocol.ops.agents import Agent as Agent, AgentList as AgentList, AgentShared as AgentShared
from natsbus.protocol.ops.asking import AgentAnswer as AgentAnswer, Answer as Answer
from natsbus.protocol.ops.board import BacklogResult as BacklogResult, BoardResult as BoardResult
from natsbus.protocol.ops.checkup import Finding as Finding, Findings as Findings
from natsbus.protocol.ops.claims import ClaimList as ClaimList, PathClaim as PathClaim, Repository as Repository
from natsbus.protocol.ops.compat_agent_bus import Draft as Draft, Followed as Followed, Marked as Marked, Posting as Posting, SentAll as SentAll
from natsbus.protocol.ops.consent import AllowanceRow as AllowanceRow, Allowed as Allowed
from natsbus.protocol.ops.erasing import DeletedUnread as DeletedUnread, Erasures as Erasures, Redacted as Redacted
from natsbus.protocol.ops.files import Fetched as Fetched, FetchedFile as FetchedFile
from natsbus.protocol.ops.links import LinkList as LinkList, Linked as Linked, Unlinked as Unlinked
from natsbus.protocol.ops.machines import Granted as Granted, Invited as Invited, IssuedToken as IssuedToken, LinkStatus as LinkStatus, MachineList as MachineList, MachineStatus as MachineStatus, MetricsText as MetricsText, Revoked as Revoked
from natsbus.protocol.ops.overview import Ballot as Ballot, Health as Health, MemberList as MemberList, MemberStatus as MemberStatus, Question as Question, RoleStatus as RoleStatus, RoomList as RoomList, RoomStatus as RoomStatus, RoomSummary as RoomSummary, TeamStatus as TeamStatus
from natsbus.protocol.ops.packets import Packet as Packet, PacketPage as PacketPage, PacketResult as PacketResult, Pending as Pending, StoredPacket as StoredPacket
from natsbus.protocol.ops.person import KindList as KindList, KindView as KindView, Need as Need, NeedList as NeedList
from natsbus.protocol.ops.rooms import Changed as Changed, Deleted as Deleted, Joined as Joined, Left as Left, Opened as Opened, Removed as Removed, Shared as Shared, Voted as Voted
from natsbus.protocol.ops.runs import RunList as RunList, RunRow as RunRow, RunTotals as RunTotals
from natsbus.protocol.ops.search import Found as Found, Hit as Hit
from natsbus.protocol.ops.steering import Assigned as Assigned
from natsbus.protocol.ops.talk import Awaiting as Awaiting, CursorPosition as CursorPosition, Delivery as Delivery, Mail as Mail, Recipient as Recipient, Sent as Sent, Transcript as Transcript
from natsbus.protocol.ops.teams import Assignment as Assignment, Outcome as Outcome, Prompt as Prompt, TaskResult as TaskResult, TaskView as TaskView

__version__: str
