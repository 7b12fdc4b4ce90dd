"""The judge: evaluations, judgments and bindings."""
