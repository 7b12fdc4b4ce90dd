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

# A CSV, TSV or JSON Lines file, which is read row by row.
STREAMED_FILE_BYTES = 1024 * MIB
# A JSON file, or an XLSX file once unpacked.
WHOLE_FILE_BYTES = 512 * MIB
# A YAML file, or a suite or rubric in JSON.
DOCUMENT_BYTES = 32 * MIB
# Lists and mappings inside each other, in a YAML or JSON file.
NESTING_DEPTH = 100
# The text that a YAML file's aliases may add; each value counts as at least 16 characters.
YAML_ALIAS_CHARS = 32 * MIB
# Seconds for one check of one attempt. Past it the criterion is pending.
CHECK_S = 1.0
# The repeats that a pattern demands, multiplied out: (a{100}){100} has about 10,000.
PATTERN_REPEATS = 20_000
# Distinct claims and blocks of one answer whose support is judged. Past it `citation_support` is pending.
CITATIONS = 500
# The claims of those citations, added up.
CLAIM_CHARS = 1_000_000
# A change note, a draft's origin, or the reason for a retirement.
NOTE_CHARS = 2000
# The blocks of a knowledge snapshot.
SNAPSHOT_BLOCKS = 1_000_000
# `policy.timeout_s` and `judge.timeout_s`.
TIMEOUT_S = 86_400
# One file or request of overrides, which is applied in one transaction: its rows, and their text added up.
OVERRIDES = 50_000
OVERRIDES_BYTES = 7 * MIB
# The cases that `catalog save --cases-of` drafts at once, as protobuf.
DRAFT_BYTES = 7 * MIB
# The fields by which a run's report can be split, and the values of each. One with more values is dropped.
SPLIT_FIELDS = 64
SPLIT_VALUES = 1000
# The name or the value of such a field. Longer values are counted together.
SPLIT_CHARS = 100
# The judgments in one review queue.
REVIEW_SIZE = 5000
# The judgments of `rejudge --all` revisions that are read to measure jitter, newest revision first.
JITTER_JUDGMENTS = 200_000
# An audit bundle once unpacked, one line of it, and the files in it.
BUNDLE_BYTES = 32 * 1024 * MIB
BUNDLE_LINE_BYTES = 128 * MIB
BUNDLE_MEMBERS = 10_000
# The body of a reply that comes as server-sent events, which take some 300 bytes a token.
STREAM_BYTES = 16 * MIB
# The `turns` of a case, and what an attempt has stored before it sends the next one.
TURNS = 100
CONVERSATION_BYTES = 24 * MIB
# The processes, and so the open calls, of one run's Python agent in one executor, and of one Python checker.
PYTHON_AGENT_WORKERS = 128
PYTHON_CHECK_WORKERS = 8
# Seconds for importing a Python function, and for one call of a Python checker.
PYTHON_IMPORT_S = 50.0
PYTHON_CHECK_S = 30.0
# A comparison diagnoses a changed case from its first so many attempts, and so many cases to a page.
DIAGNOSED_ATTEMPTS = 100
DIAGNOSED_CASES = 200
# The input or output tokens of one reply. A larger count is taken as not reported.
TOKENS = 1_000_000_000
# The price of a million tokens.
PRICE = 1_000_000_000
# The runs in one matrix of a suite's history.
HISTORY_RUNS = 50
# The suites whose trends are read at once.
TREND_SUITES = 20
# A text to search attempts for.
SEARCH_CHARS = 200
# The texts on one page of the console, once escaped. Those that come after are cut short.
CONSOLE_TEXT_BYTES = 250 * KIB
# One gRPC request, and all the messages of one ApplySuite under an API token.
REQUEST_BYTES = 8 * MIB
UPLOAD_BYTES = 4096 * MIB
# The calls of one API token to one process: a second, in a burst, and open at once.
CALLS_PER_S = 500
CALLS_BURST = 2000
OPEN_CALLS = 500
# The API tokens in force, and those of one project past which its own admins can make no more.
API_TOKENS = 10_000
PROJECT_TOKENS = 500
# The projects of one token, and the days that it lasts unless told, and at most.
TOKEN_PROJECTS = 64
TOKEN_DEFAULT_DAYS = 90
TOKEN_DAYS = 3650
