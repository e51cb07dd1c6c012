"""The root of every error that is the input's fault and not the program's."""


class BlobtoolError(Exception):
    """A refusal. Its message is one line that names the cause and what to do about it."""
