"""Work that is done offline with the service's own policy code: simulation and evaluation."""
