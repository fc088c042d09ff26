"""The way to Redis: one server, a Cluster, or a primary that Sentinel names."""
