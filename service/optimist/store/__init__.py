"""All that knows Redis: keys, formats and scripts. `docs/architecture.md` describes the format."""
