"""All that knows Redis: keys, formats and scripts. `docs/storage.md` describes the format."""
