"""Evaluations and judgments."""

import sqlalchemy as sa
from alembic import op

revision = "judge_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "evaluation_states",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("run_pool", sa.Text(), nullable=False),
        sa.Column("superseded", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("available", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("taken", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("held", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("returned", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("last_sequence", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("calls_made", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("calls_saved", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("lapsed_overrides", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("evaluation_id"),
        info={"mutable": True},
    )
    op.create_index("evaluation_states_by_pool", "evaluation_states", ["pool"], unique=False)
    op.create_table(
        "evaluations",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("serial", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("plan_id", sa.Text(), nullable=False),
        sa.Column("concurrency", sa.Integer(), nullable=False),
        sa.Column("reuses", sa.Boolean(), nullable=False),
        sa.Column("evaluator_versions", sa.Text(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run_id", "number", name="evaluations_are_numbered"),
    )
    op.create_index("evaluations_by_project", "evaluations", ["project", "serial"], unique=False)
    op.create_table(
        "judgment_sets",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("complete", sa.Boolean(), nullable=False),
        sa.Column("has_lapsed", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("calls", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("evaluation_id", "sequence"),
        sa.UniqueConstraint("attempt_id", "evaluation_id", "revision", name="one_writer_a_revision"),
    )
    op.create_index(
        "judgment_sets_with_lapsed",
        "judgment_sets",
        ["evaluation_id", "sequence"],
        unique=False,
        postgresql_where=sa.text("has_lapsed"),
    )
    op.create_table(
        "open_items",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("attempt_sequence", sa.BigInteger(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("evaluation_id", "attempt_sequence"),
        info={"mutable": True},
    )
