"""Debian's Prometheus, and its promtool."""

import json
from pathlib import Path
from typing import Any

from tools.lab import cache
from tools.lab import machine
from tools.lab import nodes
from tools.lab import roots
from tools.lab import sandbox
from tools.lab import services
from tools.lab import venvs

_INSTALL = """
apt() { apt-get -qy -o "Acquire::https::CaInfo=$SSL_CERT_FILE" "$@"; }
cd /run
apt update
apt download prometheus
dpkg --extract prometheus_*.deb prometheus
cp prometheus/usr/bin/prometheus prometheus/usr/bin/promtool /out
"""
_ADDRESS = "127.0.0.1:9090"
_FOLDER = "/run/prometheus"


def install() -> Path:
    def build(out: Path) -> None:
        binds = [sandbox.Bind(out, "/out", "rw")]
        argv = sandbox.online(roots.base(), binds, "sh", "-ec", _INSTALL)
        sandbox.build("Prometheus", argv, machine.apt_environment())

    return cache.entry("prometheus", [roots.base().name, _INSTALL], build)


def program(name: str) -> str:
    return venvs.on_nodes(install() / name)


class Prometheus:
    """It scrapes one target and evaluates its rules every second."""

    def __init__(
        self, node: nodes.Node, job: str, target: str, rules: str
    ) -> None:
        self._node = node
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [
                {"job_name": job, "static_configs": [{"targets": [target]}]}
            ],
        }
        node.write(f"{_FOLDER}/rules.yml", rules)
        node.write(f"{_FOLDER}/prometheus.yml", json.dumps(settings))
        self.service = services.Service(
            node,
            "prometheus",
            [
                program("prometheus"),
                f"--config.file={_FOLDER}/prometheus.yml",
                f"--storage.tsdb.path={_FOLDER}/data",
                f"--web.listen-address={_ADDRESS}",
            ],
            ready=lambda: self._get("-/ready", check=False),
        )

    def alerts(self) -> list[dict[str, Any]]:
        """Give those that fire."""
        listed = json.loads(self._get("api/v1/alerts"))["data"]["alerts"]
        return [alert for alert in listed if alert["state"] == "firing"]

    def query(self, expression: str) -> list[float]:
        """Give the present value of each series."""
        field = ("--data-urlencode", f"query={expression}")
        found = json.loads(self._get("api/v1/query", *field))["data"]
        return [float(series["value"][1]) for series in found["result"]]

    def _get(self, path: str, *options: str, check: bool = True) -> str:
        argv = ("curl", "-sSf", *options, f"http://{_ADDRESS}/{path}")
        return self._node.run(*argv, check=check).stdout
