"""Serves the decision routes without FastAPI and, where it can, without ASGI."""
