"""A container's health check: `python -m deadpan.probe` exits 0 while the local server is live."""

import os
import sys
from http.client import HTTPConnection

if __name__ == "__main__":
    # Not urllib, which would send this through any proxy in the environment.
    connection = HTTPConnection("127.0.0.1", int(os.environ.get("DEADPAN_PORT") or 8000), timeout=4)
    connection.request("GET", "/healthz")
    sys.exit(connection.getresponse().status != 200)
