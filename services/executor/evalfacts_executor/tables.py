"""The executor's tables."""

from sqlalchemy import MetaData

metadata = MetaData()
