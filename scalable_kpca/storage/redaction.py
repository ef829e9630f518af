"""What of a URL may be shown."""

import re

# A secret key can hold a slash, but what follows a host's colon is its port.
_USER = re.compile(r"(?<=://)(?:[^\s/:@]*:(?!\d+/)\S*|[^\s/]*)@")
_QUERY = re.compile(r"""(https?://[^\s?]*)\?[^\s"]*|(://[^\s?]*)\?[^\s/=]*=[^\s"]*""")


def without_secrets(text: str) -> str:
    """With the user's name, the password and the query taken out of each URL."""
    return _USER.sub("", _QUERY.sub(r"\1\2", text))
