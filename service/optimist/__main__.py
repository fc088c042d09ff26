"""Lets `python -m optimist` stand in for the `optimist` command."""

from optimist.cli import main

if __name__ == "__main__":
    main()
