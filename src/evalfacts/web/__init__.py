"""The web console: a client of the gRPC API that renders pages on the server, and holds no rule."""
