"""Connections to Redis: one server, a Cluster, a primary that Sentinel names, or a private server."""
