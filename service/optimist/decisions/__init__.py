"""From a request to its arms, without I/O: validation, deciding, explanations and fallbacks."""
