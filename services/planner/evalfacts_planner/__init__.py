"""The planner: the catalog, recorded rows and frozen plans."""
