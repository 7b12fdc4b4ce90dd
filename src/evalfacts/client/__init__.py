"""Reads users' files and calls the gRPC API."""
