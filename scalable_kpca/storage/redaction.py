"""What of a URL may be shown."""

import re

# A secret key can hold a slash, but what follows a host's colon is its port.
_PASSWORD = r"[^\s/:@]*:(?!\d+/)\S*"
# In Azure's URLs, a name before the @ is the container.
_TOKEN = r"(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?<!az://)[^\s/]*"
_USER = re.compile(rf"(?<=://)(?:{_PASSWORD}|{_TOKEN})@")

_WEB_QUERY = r'(?P<web_url>https?://[^\s?]*)\?[^\s"]*'
# In other URLs a ? may be a wildcard, so it begins a query only if a name and a = follow.
_STORE_QUERY = r'(?P<store_url>://[^\s?]*)\?[^\s/=]*=[^\s"]*'
_QUERY = re.compile(f"{_WEB_QUERY}|{_STORE_QUERY}")


def without_secrets(text: str) -> str:
    """The text, with the user's name, the password and the query taken out of each URL."""
    without_queries = _QUERY.sub(r"\g<web_url>\g<store_url>", text)
    return _USER.sub("", without_queries)
