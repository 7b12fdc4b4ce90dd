"""Compares a run with a baseline. Only served.py and bundled.py read anything; the rest is pure."""
