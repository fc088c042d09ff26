"""Work outside the path of a request: edits, imports, erasure, reading the log, and housekeeping."""
