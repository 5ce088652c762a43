"""Start a server, measure its capacity, and run one Locust scenario against it.

It also takes --scenario, --seconds and --p99-ms. DEADPAN_* variables set up the server.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import uvloop

from loadtests import servers, traffic
from loadtests.driver import bodies, steady_clients


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--html", type=Path, default=Path("reports/loadtest.html"))
    arguments, for_locust = parser.parse_known_args()
    arguments.html.parent.mkdir(parents=True, exist_ok=True)
    source = bodies(traffic.conversations(arguments.conversations))

    with servers.deadpan(env={"DEADPAN_API_KEYS": ""}) as server:
        capacity = uvloop.run(steady_clients(f"{server.url}/classify", source, 16, 3)).rate()
        print(f"Capacity: {capacity:.0f} conversations a second", flush=True)
        command = [sys.executable, "-m", "locust", "-f", Path(__file__).with_name("locustfile.py")]
        command += ["--headless", "--only-summary", "--html", arguments.html]
        command += [f"--conversations={path}" for path in arguments.conversations]
        command += [f"--capacity={capacity}", *for_locust, "--host", server.url]
        status = subprocess.run(command).returncode
    print(f"Report: {arguments.html}")
    return status


if __name__ == "__main__":
    sys.exit(main())
