"""What the tests of several folders assert of a command's outcome."""


def assert_refused(outcome, *named):
    """The command ended with the status of a user's mistake, and its error names these things."""
    assert outcome.status == 2, outcome.err
    error = outcome.err[outcome.err.index("error: ") :]
    for name in named:
        assert name in error, error
