"""Sizes and counts that natsbus refuses to pass. The reference lists them with these comments."""

OLDEST_SERVER = (2, 10)  # it can sync each message, and its compare-and-set holds in a cluster

BODY_BYTES = 256 * 1024  # bytes of UTF-8 in a message or a task
REQUEST_BYTES = 4 * 1024 * 1024  # bytes in one request
FILE_BYTES = 200 * 1024 * 1024  # bytes in an attached file
FILES = 10  # files attached to one entry
UPLOADS_PER_MACHINE = 64  # uploads in progress for one machine
METADATA_BYTES = 4096  # bytes of JSON in a message's or a room's metadata
JSON_DEPTH = 32  # levels of nesting in it
NAME_CHARS = 100  # characters in a member's name
LINE_CHARS = 200  # characters in a subject, a key or a label
NOTE_CHARS = 2000  # characters in a question, a reason or a role's instructions
MEMBERS = 1000  # members in a room
QUESTIONS = 100  # questions to the person that are open in a room
HOLDS_PER_SENDER = 10  # asks of one person or token that await one other person's consent
HOLDS_PER_ROOM = 50  # asks in a room that await consent
ANSWER_PARTS = 3  # messages that may answer one question with no consent
ALLOWANCES = 200  # allowances that one person gives
ASKED = 100  # agents in one ask, if their answers' rows fit the page
AGENTS = 10_000  # agents of one person in a site's directory
CAP_MAX = 1_000_000_000  # messages that a cap may be set to
WAIT_MAX = 24 * 3600  # seconds in one wait
SEQ_MAX = 2**53

PAGE_MIN = 2048  # bytes in the smallest page that may be asked for
PAGE_MAX = 512 * 1024  # bytes in the largest page

COMMANDS_PER_MACHINE = 128  # commands in progress for one machine or linked site
WAITS_PER_MACHINE = 2048  # open waits for one machine or linked site

ROLES = 32  # roles in a team
ACTIVE_TASKS = 100  # tasks and parts that a team has in hand; the queue and the backlog have no limit
PARTS = 50  # parts that one task may be split into
CLAIMS = 1000  # claims in a room, counting each alternative in braces
GLOBS_PER_CLAIM = 100  # globs in one request, counting each alternative in braces
GLOB_CHARS = 300  # characters in a glob
CLAIM_TTL_MAX = 7 * 86400  # seconds that a claim may last
