"""The aggregator's tables."""

from sqlalchemy import MetaData

metadata = MetaData()
