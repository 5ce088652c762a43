"""The rules and the dashboard, against a real Prometheus."""

import json
import math
import re
import shutil
import subprocess

import httpx
import pytest
import yaml

from loadtests import servers
from tests.support import CANCELLED, ROOT, wait_until

MONITORING = ROOT / "k8s" / "components" / "monitoring"
RULES = yaml.safe_load((MONITORING / "rules.yaml").read_text())["spec"]
ALERTS = {rule["alert"]: rule for rule in RULES["groups"][0]["rules"] if "alert" in rule}
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")

# A healthy hour, as promtool's "start+step x samples".
HEALTHY = {
    'up{job="deadpan"}': "1x70",
    'deadpan_requests_total{route="/classify",status="200"}': "0+600x70",
    'deadpan_request_duration_seconds_bucket{route="/classify",le="0.025"}': "0+600x70",
    'deadpan_request_duration_seconds_bucket{route="/classify",le="1"}': "0+600x70",
    'deadpan_request_duration_seconds_bucket{route="/classify",le="+Inf"}': "0+600x70",
    'deadpan_results_total{verdict="sincere"}': "0+570x70",
    'deadpan_results_total{verdict="sarcastic"}': "0+30x70",
}
TROUBLE = {
    None: {},
    "DeadpanDown": {'up{job="deadpan"}': "0x70"},
    "DeadpanErrors": {'deadpan_requests_total{route="/classify",status="504"}': "0+30x70"},
    "DeadpanOverloaded": {'deadpan_requests_total{route="/classify",status="429"}': "0+30x70"},
    "DeadpanSlow": {list(HEALTHY)[2]: "0+300x70"},
    "DeadpanFlagsTooMuch": {'deadpan_results_total{verdict="sarcastic"}': "0+500x70"},
}


@pytest.fixture
def rules_file(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES))
    return str(tmp_path / "rules.yaml")


@needs_prometheus
@pytest.mark.parametrize("firing", [None, *ALERTS])
def test_each_alert_fires_on_its_own_trouble_only(rules_file, tmp_path, firing):
    def expected(name):
        alert = {
            "exp_labels": ALERTS[name]["labels"],
            "exp_annotations": ALERTS[name]["annotations"],
        }
        return {"alertname": name, "eval_time": "60m", "exp_alerts": [alert] * (name == firing)}

    series = [{"series": name, "values": v} for name, v in (HEALTHY | TROUBLE[firing]).items()]
    case = {
        "interval": "1m",
        "input_series": series,
        "alert_rule_test": list(map(expected, ALERTS)),
    }
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [rules_file], "tests": [case]})
    )
    run = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True)
    assert run.returncode == 0, (run.stdout + run.stderr).decode()


@needs_prometheus
def test_every_query_finds_data_in_the_running_service(server, client, rules_file, tmp_path):
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [rules_file],
        "scrape_configs": [
            {"job_name": "deadpan", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
        ],
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$namespace", ".*").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]
    rule_text = " ".join(
        rule["expr"] + rule.get("record", "") for rule in RULES["groups"][0]["rules"]
    )
    queries += re.findall(r"deadpan[_:][\w:]+", rule_text)

    port = servers.free_port()
    command = ["prometheus", "--config.file=config.yaml", f"--web.listen-address=127.0.0.1:{port}"]
    with servers.running(
        [*command, "--storage.tsdb.path=data"], port, "/-/ready", cwd=tmp_path
    ) as prom:

        def has_data(query):
            client.post("/classify", json=CANCELLED)
            found = httpx.get(f"{prom.url}/api/v1/query", params={"query": query}).json()
            return any(math.isfinite(float(row["value"][1])) for row in found["data"]["result"])

        for query in queries:
            wait_until(lambda query=query: has_data(query))
        [group] = httpx.get(f"{prom.url}/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_the_docs_explain_every_metric_and_alert(client):
    page = (ROOT / "docs" / "operating.md").read_text()
    names = re.findall(r"# TYPE (deadpan_\w+)", client.get("/metrics").text)
    wanted = [name for name in names if not name.endswith("_created")] + list(ALERTS)
    assert [name for name in wanted if name not in page] == []
