"""Reading the outcome of a command that should have refused its input."""


def error_of(outcome):
    """The error's message, without the notes before it, which name files and columns too."""
    assert outcome.status == 2, outcome.err
    return outcome.err.split("error:", 1)[1]
