"""Sets of Helm values that together enable and disable each part of the chart."""

import re

from harness import REPOSITORY_ROOT, orders

from .tools import load_yaml

PROXY_CONFIG = """\
[kafka]
bootstrap = ["kafka:9092"]

[registry]
url = "http://registry:8081"

[[policy]]
topics = ["orders.*"]
"""
MINIMAL_VALUES = {
    "image": {"repository": "schemagate"},
    "config": PROXY_CONFIG,
    "listen": {"brokers": [0, 1, 2]},
}

SECURED_VALUES = MINIMAL_VALUES | {
    "image": {"repository": "schemagate", "tag": "1", "pullSecrets": ["pull"]},
    "config": """\
[kafka]
bootstrap = ["kafka:9093"]
client = { "sasl.username" = "proxy", "sasl.password" = { env = "PASSWORD" } }
tls.sign_clients = { cert = "/run/secrets/signer/tls.crt", key = "/run/secrets/signer/tls.key" }

[registry]
url = "https://registry:8081"
max_rate = 100
auth.token_url = "https://login/token"
auth.client_id = "proxy"
auth.client_secret = { file = "/run/secrets/registry/secret" }

[[policy]]
topics = ["orders.*"]
exempt = [{ principal = "User:legacy", until = 2999-01-01 }]""",
    "secrets": ["signer", "registry", "proxy-tls"],
    "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "kafka", "key": "it"}}}],
    "listen": {
        "routing": "sni",
        "port": 9093,
        "advertise": "b{id}.kafka.example.com",
        "proxyProtocol": True,
        "tls": {
            "secret": "proxy-tls",
            "clientCa": "/run/secrets/proxy-tls/ca.crt",
            "crl": "/run/secrets/proxy-tls/crl.pem",
        },
    },
    "service": {
        "type": "LoadBalancer",
        "annotations": {"example.com/internal": "true"},
        "loadBalancerSourceRanges": ["192.0.2.0/24"],
    },
    "autoscaling": {"enabled": True},
    "disruptionBudget": {"maxUnavailable": "25%"},
    "state": {"storageClass": "fast"},
    "monitoring": {"serviceMonitor": True, "rules": True, "dashboard": True, "labels": {"a": "b"}},
    "serviceAccount": {"annotations": {"example.com/role": "proxy"}},
    "podLabels": {"team": "platform"},
    "podAnnotations": {"example.com/note": "text"},
    "priorityClassName": "high",
    "nodeSelector": {"pool": "kafka"},
    "tolerations": [{"key": "kafka", "operator": "Exists"}],
}

DIRECTORY_VALUES = MINIMAL_VALUES | {
    "config": 'include = ["policies/*.toml"]\n[kafka]\nbootstrap = ["kafka:9093"]\ntls = {}\n',
    "files": {
        "policies/shop.toml": '[[policy]]\ntopics = ["orders.*"]\n',
        "schemas/orders.raw-value/1.avsc": orders.SCHEMA,
        "schemas/ids.toml": (REPOSITORY_ROOT / "schemas/ids.toml").read_text(),
    },
    "listen": {"brokers": [1, 1000000], "ports": {"1000000": 19100}, "tls": {"plaintext": True}},
    "state": {"persistent": False},
    "disruptionBudget": {"enabled": False},
}


def load_documented_values() -> dict:
    """Returns the YAML examples of docs/kubernetes.md, merged in order."""
    doc_page = (REPOSITORY_ROOT / "docs/kubernetes.md").read_text()
    examples = load_yaml("---\n".join(re.findall(r"```yaml\n(.*?)```", doc_page, re.DOTALL)))
    return {key: value for example in examples for key, value in example.items()}


VALUES_BY_RELEASE = {
    "minimal": lambda: MINIMAL_VALUES,
    "secured": lambda: SECURED_VALUES,
    "directory": lambda: DIRECTORY_VALUES,
    "documented": load_documented_values,
}
