"""Limits on input. Each is refused quickly past its value, and is stated in docs/limits.md."""

KIB = 1024
MIB = 1024 * KIB

# A case, a recorded row, a snapshot block or a suite without its cases, as protobuf.
ITEM_BYTES = 2 * MIB
# The body of a reply from an agent or a judge.
REPLY_BYTES = 4 * MIB
# A page of a list stops growing here; it always has at least one item.
PAGE_BYTES = 1 * MIB
PAGE_ITEMS = 1000

CASES = 1_000_000
PLANNED_ATTEMPTS = 5_000_000
CRITERIA = 500
CONCURRENCY = 4096
LABELS = 64
NAME_CHARS = 256
