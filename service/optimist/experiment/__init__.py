"""One experiment, free of I/O: its definition, the fold over its log, and how it decides."""
