"""The audit bundle: a zip of JSON Lines with every fact of one run. Nothing here needs a service."""
