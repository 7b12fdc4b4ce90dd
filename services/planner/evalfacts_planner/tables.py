"""The planner's tables."""

from sqlalchemy import MetaData

metadata = MetaData()
