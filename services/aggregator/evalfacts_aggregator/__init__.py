"""The aggregator: verdicts and reports, projected from the facts."""
