"""A fake of the L3 agent's RouterInfo, which builds on the fake kernel."""

import types

from neutron.agent.linux import iptables_manager
from neutron_lib import constants

ID = "0b0b0b0b-0000-4000-8000-000000000002"
ADDRESS = "192.0.2.1"
QROUTER, SNAT = f"qrouter-{ID}", f"snat-{ID}"


class IptablesManager:
    """It keeps rules in Neutron's own tables, until apply() writes them."""

    wrap_name = "l3"

    def __init__(self, kernel):
        self.ipv4, self.ipv6 = (
            {
                name: iptables_manager.IptablesTable(self.wrap_name)
                for name in ("nat", "filter")
            }
            for _ in range(2)
        )
        self.written = []
        self.error = None
        self._kernel = kernel

    def apply(self):
        if self.error:
            raise self.error
        self._kernel.log.append("Neutron's iptables")
        self.written = [
            rule.rule
            for table in (*self.ipv4.values(), *self.ipv6.values())
            for rule in table.rules
            if rule not in table.remove_rules
        ]


class RouterInfo:
    router_id, ns_name, host = ID, QROUTER, "here"

    def __init__(self, kernel, gateway_host=None):
        """With a `gateway_host`, the router is distributed."""
        self._kernel = kernel
        self.iptables_manager = IptablesManager(kernel)
        self.gateway_port = {
            "id": "1",
            "mtu": 1500,
            "fixed_ips": [{"ip_address": ADDRESS}],
        }
        self.router = {
            "distributed": gateway_host is not None,
            "gw_port_host": gateway_host,
            constants.INTERFACE_KEY: [
                {
                    "id": "1",
                    "subnets": [{"id": "s", "cidr": "10.1.0.0/24"}],
                    "fixed_ips": [{"ip_address": "10.1.0.1"}],
                }
            ],
            constants.SNAT_ROUTER_INTF_KEY: [
                {
                    "id": "12345678-90ab-cdef",
                    "fixed_ips": [
                        {"subnet_id": "s", "ip_address": "10.1.0.9"}
                    ],
                }
            ],
        }
        self.snat_namespace = types.SimpleNamespace(
            name=SNAT, create=lambda: self._create(SNAT, "qg-1")
        )
        # It is called when the gateway is connected to the external network.
        self.on_connected = lambda: None

    @property
    def exemptions(self):
        """Give the rules that the gateway's iptables manager has written."""
        manager = getattr(self, "snat_iptables_manager", self.iptables_manager)
        return manager.written

    def get_ex_gw_port(self):
        return self.gateway_port

    def get_external_device_name(self, port_id):
        return f"qg-{port_id}"

    def get_internal_device_name(self, port_id):
        return f"qr-{port_id}"

    def process(self):
        namespace = self._create(QROUTER, "qg-1", "qr-1")
        namespace.links["qg-1"].addresses.add(f"{ADDRESS}/24")
        self.process_external()
        getattr(self, "snat_iptables_manager", self.iptables_manager).apply()

    def process_external(self):
        if self.gateway_port:
            self.external_gateway_added()

    def external_gateway_added(self):
        if self.router["gw_port_host"] == self.host:
            self.snat_namespace.create()
            self.snat_iptables_manager = IptablesManager(self._kernel)
        self.on_connected()

    def _create(self, name, *devices):
        existing = self._kernel.namespaces.get(name)
        return existing or self._kernel.add_namespace(name, *devices)
