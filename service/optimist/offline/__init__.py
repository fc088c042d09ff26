"""Work that the commands do without a service: reading files, simulation and evaluation."""
