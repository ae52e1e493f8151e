"""The program neutron-vpn-exporter."""

import argparse
import contextlib
import logging
import signal
import sys

from keystoneauth1 import exceptions as auth_exceptions
import openstack
from openstack import exceptions
import prometheus_client

from neutron_vpnaas_client._exporter import collector

LOG = logging.getLogger(__name__)
_REQUEST_TIMEOUT = 60


def main() -> None:
    args = _parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    try:
        cloud = openstack.connect(args.os_cloud, api_timeout=_REQUEST_TIMEOUT)
    except (exceptions.SDKException, auth_exceptions.ClientException) as error:
        sys.exit(f"Cannot use the credentials: {error}")
    registry = prometheus_client.CollectorRegistry()
    registry.register(
        collector.Collector(lambda: cloud.network, args.page_size)
    )
    try:
        prometheus_client.start_http_server(args.port, args.address, registry)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on {args.address} port {args.port}: {error}")
    LOG.info("Listening on %s port %d", args.address, args.port)
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Show Neutron's VPNs to Prometheus. The credentials are "
        "those of the openstack command: clouds.yaml, or OS_ variables.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--os-cloud", help="the entry in clouds.yaml")
    parser.add_argument("--address", default="127.0.0.1", help="listen here")
    parser.add_argument("--port", type=int, default=9697, help="and here")
    parser.add_argument(
        "--page-size", type=int, default=1000, help="rows for each request"
    )
    return parser
