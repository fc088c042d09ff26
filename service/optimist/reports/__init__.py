"""What can be defended about an experiment, however often one looks. `docs/reports.md` gives the method."""
