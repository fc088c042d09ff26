"""The servers that speed is stated against. Each is an ASGI `app` that chooses among ten arms."""

ARMS = 10
