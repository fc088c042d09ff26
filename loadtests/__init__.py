"""The locust file, and benchmarks of speed, learning and faults. They start servers with `tests.harness`."""
