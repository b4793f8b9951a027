"""The one error that users are meant to read."""


class ChurnwatchError(Exception):
    """A fault in input, settings or surroundings. Its message names the cause and the remedy."""
