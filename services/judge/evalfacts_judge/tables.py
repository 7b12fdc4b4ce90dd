"""The judge's tables."""

from sqlalchemy import MetaData

metadata = MetaData()
