"""Store once the opening that requests to the judge share."""

import sqlalchemy as sa
from alembic import op

revision = "judge_0005"
down_revision = "judge_0004"


def upgrade() -> None:
    op.create_table(
        "openings",
        sa.Column("evaluation_id", sa.Text(collation="C"), nullable=False),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("evaluation_id", "hash"),
    )
    op.add_column("judgment_sets", sa.Column("opening_hash", sa.LargeBinary(), nullable=True))
    op.add_column("judgment_sets", sa.Column("opening_at", sa.Integer(), nullable=True))
