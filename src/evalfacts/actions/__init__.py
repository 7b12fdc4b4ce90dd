"""What the commands and the Python client both do to a run. Nothing here prints."""
