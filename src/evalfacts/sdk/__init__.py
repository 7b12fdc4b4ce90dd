"""The Python client, whose names are imported from `evalfacts` itself, and the pytest plugin's work."""
