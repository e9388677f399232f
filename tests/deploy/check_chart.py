"""The chart and the examples, against a real API server. scripts/check-chart runs it.

There is no kubelet, so no pod starts. The daemon is given each rendered configuration instead.
"""

import json
import os
import shutil
import socket
import subprocess

import pytest

from harness import DAEMON, ROOT, wait_until
from network import TOKEN, certify

CHART = ROOT / "deploy/helm/feedline"
SECRETS = {"tlsSecret": "tls", "tokenSecret": "tokens"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    certify(folder, "ca")
    certify(folder, "tls", "ca")
    shutil.copy(folder / "ca.crt", folder / "client-ca.crt")
    (folder / "tokens").write_text(TOKEN)
    (folder / "users.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    return folder


@pytest.fixture(scope="module")
def run(keys, tmp_path_factory):
    """Runs kubectl or helm against the server."""
    store, peers, port = (f"127.0.0.1:{free_port()}" for _ in range(3))
    etcd = ["etcd", "--data-dir", tmp_path_factory.mktemp("etcd"), "--unsafe-no-fsync"]
    etcd += [f"--{kind}-client-urls=http://{store}" for kind in ("listen", "advertise")]
    etcd += [f"--listen-peer-urls=http://{peers}"]
    server = f"""kube-apiserver --etcd-servers=http://{store} --bind-address=127.0.0.1
        --secure-port={port.split(":")[1]} --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key
        --token-auth-file=users.csv --service-account-issuer=test --service-account-key-file=ca.crt
        --service-account-signing-key-file=ca.key --service-cluster-ip-range=10.0.0.0/24
        --disable-admission-plugins=ServiceAccount"""
    cluster = {"server": f"https://{port}", "certificate-authority": "ca.crt"}
    config = {
        "clusters": [{"name": "x", "cluster": cluster}],
        "users": [{"name": "x", "user": {"token": TOKEN}}],
        "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
        "current-context": "x",
    }
    (keys / "config").write_text(json.dumps(config))
    env = os.environ | {"KUBECONFIG": str(keys / "config"), "HOME": str(keys), "NO_PROXY": "*"}

    def command(*words, check=True, text=None):
        result = subprocess.run(words, env=env, input=text, capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stderr
        return result

    with (keys / "log").open("w") as log:
        servers = [subprocess.Popen(c, cwd=keys, stderr=log) for c in (etcd, server.split())]
    try:
        wait_until(
            lambda: command("kubectl", "get", "--raw=/readyz", check=False).stdout == "ok", 90
        )
        command("kubectl", "create", "namespace", "strict")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        command("kubectl", "label", "namespace", "strict", *levels)
        yield command
    finally:
        for process in servers:
            process.kill()
            process.wait()


def values(folder, **given):
    data = [{"path": str(folder), "volume": {"persistentVolumeClaim": {"claimName": "datasets"}}}]
    return json.dumps({"data": data} | given)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"node": {"gpu": True, "runtimeClassName": ""}, "tolerations": [{"operator": "Exists"}]},
        {"node": {"prepareSocketFolder": True, "trainerGroup": 1234567}, "user": 7654321},
        {"mode": "replicas", "replicas": SECRETS, "settings": {"user-memory-limit": 1 << 30}},
        {"mode": "replicas", "replicas": {"tlsSecret": "tls", "clientCaSecret": "ca"}},
    ],
    ids=str,
)
def test_the_server_takes_the_chart_and_the_daemon_its_settings(run, keys, tmp_path, given):
    text = values(tmp_path, **given)
    is_replicas = given.get("mode") == "replicas"
    where = ("--namespace", "strict" if is_replicas else "default")  # A hostPath is not restricted.
    run("helm", "lint", "--strict", CHART, "-f-", text=text)
    rendered = run("helm", "template", "feedline", CHART, "-f-", text=text).stdout
    apply = ("kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
    run(*apply, *where, "-f-", text=rendered)

    run("helm", "install", "feedline", CHART, *where, "-f-", text=text)
    kinds = f"{'deployment' if is_replicas else 'daemonset'},configmap"
    workload, config = json.loads(
        run("kubectl", "get", kinds, "feedline", *where, "-ojson").stdout
    )["items"]
    run("helm", "uninstall", "feedline", *where)
    pod = {"apiVersion": "v1", "kind": "Pod"} | workload["spec"]["template"]
    pod["metadata"]["name"] = "feedline"
    run(*apply, *where, "-f-", text=json.dumps(pod))

    (container,) = pod["spec"]["containers"]
    assert pod["spec"]["securityContext"]["runAsNonRoot"]
    assert container.keys() >= {"livenessProbe", "readinessProbe"}
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    (keys / "feedlined.yaml").write_text(config["data"]["feedlined.yaml"])
    run(DAEMON, "--check-config", "--config", keys / "feedlined.yaml")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"data": []}, "`data` must name"),
        ({"mode": "both"}, "node or replicas"),
        ({"mode": "replicas", "replicas": {"tlsSecret": "tls"}}, "tokenSecret"),
        ({"settings": {"memory-limit": "5.5 GiB"}}, "within 5286MiB"),
        ({"settings": {"memory_limit": 4 << 30, "index-limit": "2GB"}}, "within 3628MiB"),
        ({"resources": {"limits": {"memory": "64Mi"}}}, "resources.limits.memory must be"),
    ],
)
def test_values_that_cannot_work_are_explained(run, given, complaint):
    text = values("/data", **given)
    assert complaint in run("helm", "template", CHART, "-f-", text=text, check=False).stderr


@pytest.fixture
def render(run):
    """Returns the chart's objects by their kind, as the server would store them."""

    def objects(**given):
        text = run("helm", "template", "feedline", CHART, "-f-", text=values("/data", **given))
        command = ("kubectl", "apply", "--dry-run=server", "--validate=strict", "-ojson", "-f-")
        items = json.loads(run(*command, text=text.stdout).stdout)["items"]
        return {item["kind"]: item for item in items}

    return objects


def test_only_the_daemon_set_tolerates_gpu_taints(render):
    own = {"key": "team", "operator": "Exists"}
    node = render(tolerations=[own])["DaemonSet"]["spec"]["template"]["spec"]
    assert own in node["tolerations"]
    assert {"key": "nvidia.com/gpu", "operator": "Exists"} in node["tolerations"]
    replica = render(mode="replicas", replicas=SECRETS, tolerations=[own])["Deployment"]
    assert replica["spec"]["template"]["spec"]["tolerations"] == [own]


def test_the_metrics_serve_both_families_but_only_the_monitoring(render):
    def rules(objects):
        ingress = objects["NetworkPolicy"]["spec"].get("ingress", [])
        return {port["port"]: rule.get("from") for rule in ingress for port in rule["ports"]}

    node = render()
    assert "metrics: '[::]:9464'" in node["ConfigMap"]["data"]["feedlined.yaml"]
    policy = node["NetworkPolicy"]["spec"]
    assert policy["podSelector"] == node["DaemonSet"]["spec"]["selector"]
    assert policy["policyTypes"] == ["Ingress"]
    labels = {"kubernetes.io/metadata.name": "monitoring"}
    assert rules(node) == {9464: [{"namespaceSelector": {"matchLabels": labels}}]}
    nobody = {"metricsFrom": []}
    assert rules(render(networkPolicy=nobody)) == {}
    assert rules(render(mode="replicas", replicas=SECRETS, networkPolicy=nobody)) == {7710: None}
    assert "NetworkPolicy" not in render(networkPolicy={"enabled": False})


@pytest.mark.parametrize(
    ("memory", "settings", "expected"),
    [
        ("6Gi", {}, ["memory-limit: 4096MiB"]),
        ("1.5Gi", {}, ["memory-limit: 1024MiB"]),
        (3 << 30, {}, ["memory-limit: 2048MiB"]),
        ("179Mi", {}, ["memory-limit: 100MiB"]),
        ("6Gi", {"index-limit": "4930MiB"}, ["memory-limit: 1000MiB"]),
        ("6Gi", {"memory_limit": "5GiB"}, ["memory_limit: 5GiB"]),
        (None, {}, []),
    ],
)
def test_the_memory_limit_follows_the_containers(render, memory, settings, expected):
    resources = {"requests": {"memory": memory}, "limits": {"memory": memory}}
    config = render(resources=resources, settings=settings)["ConfigMap"]["data"]["feedlined.yaml"]
    assert [line for line in config.splitlines() if line.startswith("memory")] == expected


@pytest.mark.parametrize(("name", "namespace"), [("sidecar", "strict"), ("torchrun", "default")])
def test_the_server_takes_the_examples(run, name, namespace):
    text = (ROOT / f"deploy/kubernetes/{name}.yaml").read_text()
    apply = (
        "kubectl",
        "apply",
        "--validate=strict",
        "--warnings-as-errors",
        "-n",
        namespace,
        "-f-",
    )
    assert "unknown field" in run(*apply, text=text.replace("Mounts", "Munts"), check=False).stderr
    run(*apply, text=text)
