"""A private PostgreSQL and NATS, and the four services in one process."""
