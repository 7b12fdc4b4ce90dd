"""Runs, slots and attempts."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "executor_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "empty_slots",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("streak", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "case_index", "slot"),
        info={"mutable": True},
    )
    op.create_index("empty_slots_due", "empty_slots", ["run_id", "status", "not_before"], unique=False)
    op.create_table(
        "failing_cases",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("replacements", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("streak", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("replacements_before", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("run_id", "case_index"),
        info={"mutable": True},
    )
    op.create_table(
        "held_permits",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "attempt_id"),
        info={"mutable": True},
    )
    op.create_table(
        "open_tries",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("replaces", sa.Text(collation="C"), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "attempt_id"),
        info={"mutable": True},
    )
    op.create_table(
        "purged_attempts",
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.PrimaryKeyConstraint("attempt_id"),
    )
    op.create_table(
        "run_changes",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("cause_detail", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "number"),
    )
    op.create_table(
        "run_states",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), server_default="running", nullable=False),
        sa.Column("cause", sa.Text(), server_default="", nullable=False),
        sa.Column("cause_detail", sa.Text(), server_default="", nullable=False),
        sa.Column("pinned_model", sa.Text(), server_default="", nullable=False),
        sa.Column("next_position", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("last_sequence", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("open_calls", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("held_permits", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("product", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("infrastructure", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("unknown", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("canceled", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("answerless", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("succeeded", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("failing_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("streak", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("streak_failures", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("streak_evidence", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("last_error", sa.Text(), server_default="", nullable=False),
        sa.Column("last_cause", sa.Text(), server_default="", nullable=False),
        sa.Column(
            "next_probe_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.Column("resumed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("replaced_unknown_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("updated_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.CheckConstraint("state <> 'sealed' or open_calls = 0", name="no_seal_with_a_call_in_flight"),
        sa.CheckConstraint("state in ('running', 'paused', 'sealed')", name="three_states"),
        sa.PrimaryKeyConstraint("run_id"),
        info={"mutable": True},
    )
    op.create_index("run_states_by_pool", "run_states", ["pool", "state"], unique=False)
    op.create_table(
        "runs",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("plan_id", sa.Text(), nullable=False),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("labels", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.Column("planned", sa.BigInteger(), nullable=False),
        sa.Column("slot_count", sa.BigInteger(), nullable=False),
        sa.Column("recorded", sa.Boolean(), nullable=False),
        sa.Column("concurrency", sa.Integer(), nullable=False),
        sa.Column("timeout_s", sa.Double(), nullable=False),
        sa.Column("max_replacements", sa.Integer(), nullable=True),
        sa.Column("replace_unknown", sa.Boolean(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("runs_by_project", "runs", ["project", "number"], unique=False)
    op.create_table(
        "slots",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("n", sa.Integer(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("slot >= 0 and slot < n", name="a_case_has_n_slots"),
        sa.PrimaryKeyConstraint("run_id", "case_index", "slot"),
    )
    op.create_index(
        "slots_in_order",
        "slots",
        ["run_id", "position"],
        unique=True,
        postgresql_where=sa.text("position >= 0"),
    )
    op.create_table(
        "tombstones",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("plan_id", sa.Text(), nullable=False),
        sa.Column("started_by", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index("tombstones_by_project", "tombstones", ["project", "number"], unique=False)
    op.create_table(
        "starts",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("replaces", sa.Text(collation="C"), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "case_index", "slot"],
            ["slots.run_id", "slots.case_index", "slots.slot"],
            name="nothing_is_sent_without_a_slot",
        ),
        sa.PrimaryKeyConstraint("run_id", "case_index", "slot", "try_number"),
    )
    op.create_table(
        "results",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("late", sa.Boolean(), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("upstream_request_id", sa.Text(collation="C"), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("outline", sa.LargeBinary(), nullable=False),
        sa.CheckConstraint(
            "outcome in ('product', 'infrastructure', 'canceled', 'unknown')", name="four_outcomes"
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "case_index", "slot", "try_number"],
            ["starts.run_id", "starts.case_index", "starts.slot", "starts.try_number"],
            name="intent_comes_first",
        ),
        sa.PrimaryKeyConstraint("run_id", "sequence"),
        sa.UniqueConstraint("attempt_id", "late", name="an_attempt_seals_once"),
    )
    op.create_index(
        "one_product_attempt_a_slot",
        "results",
        ["run_id", "case_index", "slot"],
        unique=True,
        postgresql_where=sa.text("outcome = 'product'"),
    )
    op.create_index("results_by_try", "results", ["try_number", "run_id", "case_index", "slot"], unique=False)
    op.create_index(
        "results_by_upstream",
        "results",
        ["upstream_request_id"],
        unique=False,
        postgresql_where=sa.text("upstream_request_id is not null"),
    )
