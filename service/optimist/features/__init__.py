"""From the features in a request, to bytes in the log, to the vectors that a linear model sees."""
