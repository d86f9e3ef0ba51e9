"""The one error and the one warning that the package raises on purpose."""


class InputError(ValueError):
    """An argument or a file cannot be used. The message says why, where and what to do."""


class AccuracyWarning(UserWarning):
    """A computation finished, but its result should not be trusted."""


OVERFLOW = (
    "a link or the reward family returned NaN or overflowed where the data lead. "
    "Check that both are finite everywhere, or rescale the data."
)
