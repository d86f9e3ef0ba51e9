"""The work of each command, as plain functions."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is being done, steps finished, steps in all
