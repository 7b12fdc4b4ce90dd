"""The judge's tables."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Computed,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from evalfacts.runtime.storage.changes import updated_minute
from evalfacts.runtime.storage.tables import MUTABLE, Id, counter, timestamp

metadata = MetaData()

evaluations = Table(
    "evaluations",
    metadata,
    Column("id", Id, primary_key=True),
    Column("serial", BigInteger, Identity(), nullable=False),
    Column("run_id", Id, nullable=False),
    Column("number", Integer, nullable=False),
    Column("project", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("plan_id", Text, nullable=False),
    Column("concurrency", Integer, nullable=False),
    Column("reuses", Boolean, nullable=False),
    # A JSON object.
    Column("evaluator_versions", Text, nullable=False),
    # The run's Advanced event, which SQL could not encode.
    Column("event", LargeBinary, nullable=False),
    timestamp("created_at"),
    UniqueConstraint("run_id", "number", name="evaluations_are_numbered"),
    Index("evaluations_by_project", "project", "serial"),
)

REVISED = text("(revision > 0 or not complete)")

# All of an attempt's judgments and bindings are one row, and each change to them is a further row.
judgment_sets = Table(
    "judgment_sets",
    metadata,
    Column("evaluation_id", Id, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("attempt_id", Id, nullable=False),
    Column("revision", Integer, nullable=False),
    # False while it holds only people's judgments, given before the machines had spoken.
    Column("complete", Boolean, nullable=False),
    Column("has_lapsed", Boolean, nullable=False),
    # Two parts of one JudgmentSet. Few readers want the calls, which are most of its bytes.
    Column("body", LargeBinary, nullable=False),
    Column("calls", LargeBinary, nullable=False),
    # Unless these are null, `calls` lacks an opening, which belongs after so many of its bytes.
    Column("opening_hash", LargeBinary),
    Column("opening_at", Integer),
    # A writer names the revision after the one that it read, so nobody overwrites what they have not seen.
    UniqueConstraint("attempt_id", "evaluation_id", "revision", name="one_writer_a_revision"),
    Index("judgment_sets_with_lapsed", "evaluation_id", "sequence", postgresql_where=text("has_lapsed")),
    Index("judgment_sets_revised", "evaluation_id", "sequence", postgresql_where=REVISED),
)

# See openings.py.
openings = Table(
    "openings",
    metadata,
    Column("evaluation_id", Id, primary_key=True),
    Column("hash", LargeBinary, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

_BUSY = "held > 0 or not superseded and (taken < available or returned > 0)"

# The rest is working state. Whoever changes it holds the lock on the evaluation's row here.
evaluation_states = Table(
    "evaluation_states",
    metadata,
    Column("evaluation_id", Id, primary_key=True),
    Column("pool", Text, nullable=False),
    # The run's pool when last seen. When that moves, so does the evaluation.
    Column("run_pool", Text, nullable=False),
    Column("superseded", Boolean, nullable=False, server_default=false()),
    # The queue is the run's attempts by sequence number: those past `taken`, up to `available`.
    counter("available"),
    counter("taken"),
    # Rows of open_items with a holder, and without one.
    counter("held"),
    counter("returned"),
    counter("last_sequence"),
    counter("calls_made"),
    counter("calls_saved"),
    counter("lapsed_overrides"),
    timestamp("updated_at"),
    # Why no judge takes its attempts until it is resumed.
    Column("fault", Text, nullable=False, server_default=""),
    updated_minute(),
    # Whether it has work. Stored, so that the index changes only when this does, and not with each counter.
    Column("busy", Boolean, Computed(_BUSY, persisted=True), nullable=False),
    Index("evaluation_states_by_pool", "pool", "busy", "updated_minute"),
    info=MUTABLE,
)

# Attempts that were taken from the queue and are not yet judged.
open_items = Table(
    "open_items",
    metadata,
    Column("evaluation_id", Id, primary_key=True),
    Column("attempt_sequence", BigInteger, primary_key=True),
    # Null: handed back, for any judge to take.
    Column("holder", Text),
    info=MUTABLE,
)
