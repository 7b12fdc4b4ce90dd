"""The executor: runs, and exactly N attempts per case."""
