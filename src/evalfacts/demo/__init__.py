"""The bundled example: a small help-desk agent, and a suite that catches its flaw."""

from pathlib import Path

SUITE = Path(__file__).with_name("suite.yaml")
