"""Projections."""

import sqlalchemy as sa
from alembic import op

revision = "aggregator_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "announcements",
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("result", sa.Integer(), nullable=False),
        sa.Column("settled_as", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
        info={"mutable": True},
    )
    op.create_table(
        "attempt_results",
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("result", sa.Integer(), nullable=False),
        sa.Column("unmet", sa.Text(), nullable=True),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("attempt_id", "evaluation_id"),
        info={"mutable": True},
    )
    op.create_index(
        "attempt_results_in_order", "attempt_results", ["evaluation_id", "case_index", "slot"], unique=False
    )
    op.create_index(
        "attempt_results_unmet",
        "attempt_results",
        ["evaluation_id", "case_index", "slot"],
        unique=False,
        postgresql_where=sa.text("unmet is not null"),
    )
    op.create_table(
        "case_results",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("case_index", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Text(collation="C"), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("has_red_lines", sa.Boolean(), nullable=False),
        sa.Column("statuses", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("evaluation_id", "case_index"),
        info={"mutable": True},
    )
    op.create_index(
        "case_results_by_id",
        "case_results",
        ["evaluation_id", "case_id"],
        unique=False,
        postgresql_where=sa.text("case_id is not null"),
    )
    op.create_index(
        "case_results_worst_first",
        "case_results",
        ["evaluation_id", "rank", "case_index"],
        unique=False,
        postgresql_where=sa.text("rank >= 0"),
    )
    op.create_table(
        "members",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("cluster_id", sa.Text(collation="C"), nullable=False),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("attempt_id", sa.Text(collation="C"), nullable=False),
        sa.PrimaryKeyConstraint("evaluation_id", "cluster_id", "rank", "attempt_id"),
        info={"mutable": True},
    )
    op.create_table(
        "projections",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("run_id", sa.Text(collation="C"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("cases_read", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("attempts_read", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("judgments_read", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("last_seen", sa.LargeBinary(), nullable=False),
        sa.Column("plan", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("evaluation_id"),
        info={"mutable": True},
    )
    op.create_index(op.f("ix_projections_run_id"), "projections", ["run_id"], unique=False)
    op.create_table(
        "tallies",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("kind", sa.Text(collation="C"), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("count", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("example", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("evaluation_id", "kind", "digest"),
        info={"mutable": True},
    )
