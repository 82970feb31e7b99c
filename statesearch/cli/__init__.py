"""The `statesearch` command. Results go to standard output, the rest to standard error."""

from statesearch.cli.app import main

__all__ = ["main"]
