"""What of a URL may be shown."""

import re

# A secret key can hold a slash, but what follows a host's colon is its port.
_PASSWORD = r"[^\s/:@]*:(?!\d+/)\S*"
# In Azure's URLs, a name before the @ is the container.
_TOKEN = r"(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?<!az://)[^\s/]*"
_USER = re.compile(rf"(?<=://)(?:{_PASSWORD}|{_TOKEN})@")
_QUERY = re.compile(r"""(https?://[^\s?]*)\?[^\s"]*|(://[^\s?]*)\?[^\s/=]*=[^\s"]*""")


def without_secrets(text: str) -> str:
    """With the user's name, the password and the query taken out of each URL."""
    return _USER.sub("", _QUERY.sub(r"\1\2", text))
