"""The variables that name a network's private CAs and its proxies."""

import os
import re

# Whatever starts a hub must pass these on, since its links and its notifications need them.
NETWORK_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
)


def no_proxy_entries() -> list[str]:
    """The entries of NO_PROXY as Python's libraries read them: `*.corp` is `.corp`, and `[::1]` is `::1`."""
    written = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    entries = written.lower().replace(",", " ").split()
    return ["*"] if "*" in entries else [re.sub(r"^\*(?=\.)|[\[\]]", "", entry) for entry in entries]
