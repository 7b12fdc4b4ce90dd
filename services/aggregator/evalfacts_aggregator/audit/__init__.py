"""Exports a run as a bundle, and verifies one. Both get their verdicts from the facts, by `replay`."""
