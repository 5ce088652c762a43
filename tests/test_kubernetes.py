"""The manifests, against a real kube-apiserver and etcd on loopback."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from loadtests import servers
from tests.support import ROOT, wait_until

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["kube-apiserver", "etcd", "kubectl", "openssl"])),
    reason="needs kube-apiserver, etcd, kubectl and openssl",
)


def stand_in_definition(kind):
    """Enough of a Prometheus Operator kind for the server to store it, with any fields."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    store, peers, api = (servers.free_port() for _ in range(3))
    store_url, peer_url = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}"
    (folder / "tokens.csv").write_text("token,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key.pem"], check=True)

    def run(*arguments, document=None, check=True):
        command = ["kubectl", f"--server=https://127.0.0.1:{api}", "--token=token", *arguments]
        command += [
            f"--certificate-authority={folder}/apiserver.crt",
            f"--cache-dir={folder}/cache",
        ]
        environment = os.environ | {"KUBECONFIG": os.devnull}
        done = subprocess.run(
            command, input=json.dumps(document), capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    etcd = ["etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls={peer_url}"]
    etcd += [f"--listen-client-urls={store_url}", f"--advertise-client-urls={store_url}"]
    apiserver = [
        "kube-apiserver",
        f"--etcd-servers={store_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens.csv",
        "--service-account-issuer=https://localhost",
        f"--service-account-key-file={folder}/key.pem",
        f"--service-account-signing-key-file={folder}/key.pem",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]
    with ExitStack() as stack:
        stack.enter_context(servers.running(etcd, store, "/health"))
        process = stack.enter_context(subprocess.Popen(apiserver, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        wait_until(lambda: run("get", "--raw=/readyz", check=False).returncode == 0, 120)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            run("apply", "-f-", document=stand_in_definition(kind))
        run("wait", "--for=condition=established", "crd", "--all")
        yield run


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_an_overlay_applies_and_its_pod_is_restricted(kubectl, tmp_path, device):
    k8s = os.path.relpath(ROOT / "k8s", tmp_path)
    overlay = {
        "namespace": device,
        "resources": [f"{k8s}/overlays/{device}"],
        "components": [f"{k8s}/components/monitoring", f"{k8s}/components/queue-wait-hpa"],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    kubectl("create", "namespace", device)
    kubectl("label", "namespace", device, "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "serviceaccount", "default", "-n", device)
    applied = kubectl(
        "apply", "-k", tmp_path, "--validate=strict", "--warnings-as-errors", "-ojson"
    )
    specs = {item["kind"]: item.get("spec") for item in json.loads(applied.stdout)["items"]}

    template = specs["Deployment"]["template"]
    labels, [container] = template["metadata"]["labels"], template["spec"]["containers"]
    assert specs["Service"]["selector"] == labels
    for kind in ("PodDisruptionBudget", "ServiceMonitor"):
        assert specs[kind]["selector"]["matchLabels"] == labels
    assert [m["type"] for m in specs["HorizontalPodAutoscaler"]["metrics"]] == ["Resource", "Pods"]
    assert container["image"] == f"deadpan:{device}"
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (device == "gpu")
    assert "DEADPAN_API_KEYS" in [variable["name"] for variable in container["env"]]
    assert template["spec"]["enableServiceLinks"] is False

    pod = template | {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}}
    create = ("create", "-f-", "-n", device, "--dry-run=server")
    kubectl(*create, document=pod)
    container["securityContext"]["allowPrivilegeEscalation"] = True
    assert "violates PodSecurity" in kubectl(*create, document=pod, check=False).stderr
