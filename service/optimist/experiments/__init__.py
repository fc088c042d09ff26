"""What an experiment is: its configuration, its stored definition, and the edits that may be made to it."""
