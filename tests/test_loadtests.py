import os
import shutil
import subprocess
import sys

import pytest

from loadtests import drills, traffic
from tests.support import LABELLED, ROOT


@pytest.mark.parametrize(("p99", "status"), [(60_000, 0), (0.001, 1)])
def test_a_locust_run_writes_a_report_and_fails_on_a_missed_objective(tmp_path, p99, status):
    command = [sys.executable, "-m", "loadtests.run", "--scenario=spike", "--seconds=3"]
    command += [f"--p99-ms={p99}", f"--conversations={LABELLED}", f"--html={tmp_path}/report.html"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == status, run.stdout + run.stderr
    assert ("MISSED their p99" in run.stdout) == bool(status)
    assert "/classify" in (tmp_path / "report.html").read_text()


@pytest.mark.skipif(not shutil.which("haproxy"), reason="needs haproxy")
def test_a_rolling_restart_behind_a_proxy_fails_no_request():
    outcome = {
        wording: (met, value) for wording, value, met in drills.restart(traffic.conversations())
    }
    assert outcome["no failed request"][0] and outcome["old replicas exit 0"][0], outcome


def test_the_container_probe_follows_the_server(server):
    command = [sys.executable, "-m", "deadpan.probe"]
    assert (
        subprocess.run(command, env=os.environ | {"DEADPAN_PORT": str(server.port)}).returncode == 0
    )
