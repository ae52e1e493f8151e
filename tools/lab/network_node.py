"""A cloud whose VPNs run on a real network node, set up by the manual.

The node has systemd, AppArmor, the kernel's Open vSwitch datapath and kernel
ESP. The cloud's other chassis are compute nodes.
"""

import dataclasses
from pathlib import Path

from tools.lab import cloud
from tools.lab import fabric
from tools.lab import kernel_modules
from tools.lab import lab
from tools.lab import manual
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import options
from tools.lab import ovn
from tools.lab import ovs
from tools.lab import roots
from tools.lab import series
from tools.lab import spec
from tools.lab import venvs
from tools.lab import virtual_machine
from tools.lab import waiting

NAME = "network1"
UNITS = {"ovn": "neutron-ovn-vpn-agent", "l3": "neutron-l3-agent"}
# The manual has Neutron's environment here.
_PREFIX = "/opt/neutron"
_TUNNEL_ADDRESS = "198.51.100.9"
# Neutron's wheel does not require pyroute2, which its agents import.
_NEUTRON = series.NEWEST.venv(
    "bare", series.NEWEST.neutron, "pyroute2", "pip", "setuptools"
)
_WHEELS = "/root/wheels"

_BUILD_WHEEL = f"""
mkdir /tmp/source
cd {venvs.SOURCE}
cp -r pyproject.toml README.rst neutron_vpnaas rootwrap.d etc /tmp/source
cp -r "$2" {_WHEELS}
"$1" wheel -q --no-deps --no-build-isolation --no-index -w /root /tmp/source
cp "tools/upper-constraints/$3.txt" /root/upper-constraints.txt
printf '[global]\\nno-index = true\\nfind-links = {_WHEELS}\\n' > /etc/pip.conf
"""
_BRIDGES = f"""
ovs-vsctl add-br {ovs.EXTERNAL_BRIDGE} \\
    -- add-port {ovs.EXTERNAL_BRIDGE} {fabric.EXTERNAL}
"""
_L3_SWITCH = f"""
ovs-vsctl add-br {ovs.PROJECT_BRIDGE} \\
    -- add-port {ovs.PROJECT_BRIDGE} {fabric.TUNNELS} \\
    -- set-manager ptcp:6640:127.0.0.1
"""
# In the first ten seconds after a boot, Open vSwitch 3.1.0 counts no CPU. It
# then opens no socket for the kernel's upcalls, and forwards nothing.
_LATE_SWITCH = """
[Service]
ExecStartPre=sh -c 'while grep -q "^.[.]" /proc/uptime; do sleep 0.2; done'
"""
_NEUTRON_UNIT = f"""
[Unit]
After=network.target openvswitch-switch.service
[Service]
User=neutron
ExecStart={_PREFIX}/bin/neutron-{{program}} --config-file \
/etc/neutron/neutron.conf --config-file /etc/neutron/{{ini}}.ini
Restart=on-failure
[Install]
WantedBy=multi-user.target
"""


@dataclasses.dataclass(frozen=True)
class Spec(spec.Spec):
    # "strongswan" or "libreswan".
    daemon: str = "strongswan"


def install(daemon: str = "strongswan") -> tuple[Path, Path, Path]:
    """Fill the cache. Give the node's root, its modules and pip's wheels."""
    root = roots.network_node(manual.block(f"install-{daemon}"))
    modules, wheels = waiting.together(
        lambda: kernel_modules.folder(root),
        lambda: _NEUTRON.wheels("eventlet", "inotify_simple", "vici"),
    )
    return root, modules, wheels


class Cloud(cloud.Cloud):
    spec: Spec
    machine: virtual_machine.VirtualMachine
    network_node: cloud.Gateway

    def __init__(self, owner: lab.Lab, description: Spec) -> None:
        super().__init__(owner, description)
        self.unit = UNITS[description.profile]

    def boot(self) -> "Cloud":
        self._cached = install(self.spec.daemon)
        super().boot()
        self._follow_manual()
        return self

    def chassis_of(self, router_id: str) -> cloud.Gateway | None:  # type: ignore[override]
        return (
            self.network_node if self.network_node.hosts(router_id) else None
        )

    def journal(self) -> str:
        """Give what the VPN's agent has logged since the last boot."""
        argv = ("journalctl", "--boot", "--output=cat", "--unit", self.unit)
        return self.machine.run(*argv).stdout

    def _start_switches(self) -> None:
        waiting.together(super()._start_switches, self._boot_machine)

    def _start_chassis(self, number: int) -> cloud.Chassis:
        chassis = super()._start_chassis(number)
        if self.spec.profile == "ovn":
            del chassis.services["agent"]
            chassis.node.shell(
                "ovs-vsctl remove open . external_ids ovn-cms-options"
            )
        else:
            chassis.agent.configure({"DEFAULT": {"agent_mode": "dvr"}})
        return chassis

    def _boot_machine(self) -> None:
        """Boot a host that has Neutron and an IKE daemon, but not us."""
        root, modules, wheels = self._cached
        host = self.lab.add_node(NAME, root=root)
        networks = {
            fabric.MANAGEMENT: "192.0.2.9/24",
            fabric.TUNNELS: f"{_TUNNEL_ADDRESS}/24"
            if self.spec.profile == "ovn"
            else "",
            fabric.EXTERNAL: "",
        }
        for network in networks:
            self.fabric.plug(host, network)
        host.run("ln", "-s", _NEUTRON.path, _PREFIX)
        neutron.install_files(host, _NEUTRON)
        neutron.add_user(host, _NEUTRON)
        self._write_neutrons_files(host)
        drop_in = "/etc/systemd/system/ovs-vswitchd.service.d/late.conf"
        host.write(drop_in, _LATE_SWITCH)
        # Open vSwitch names the chassis by `hostname --fqdn` at each boot.
        host.write("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {NAME}\n")
        host.shell(
            _BUILD_WHEEL,
            *(
                _NEUTRON.program("pip"),
                venvs.on_nodes(wheels),
                series.NEWEST.name,
            ),
        )
        self.machine = virtual_machine.VirtualMachine(host)
        self.machine.build(
            networks,
            {
                _NEUTRON.path: _NEUTRON.path,
                venvs.on_nodes(modules): "/usr/lib/modules",
            },
        )
        self.machine.power_on()
        self._set_up_switch()
        self._run_block("install-package")
        self.network_node = cloud.Gateway(self.machine)

    def _write_neutrons_files(self, host: nodes.Node) -> None:
        rootwrap = _NEUTRON.program("neutron-rootwrap")
        conf = "/etc/neutron/rootwrap.conf"
        common = spec.host_options(f"sudo {rootwrap} {conf}")
        files = {"neutron.conf": common}
        if self.spec.profile == "l3":
            files["neutron.conf"] = options.merge(
                common,
                {
                    "agent": {
                        "root_helper_daemon": f"sudo {rootwrap}-daemon {conf}"
                    }
                },
            )
            host.write(
                "/etc/sudoers.d/neutron-daemon",
                f"neutron ALL = (root) NOPASSWD: {rootwrap}-daemon {conf}\n",
            )
            files["l3_agent.ini"] = spec.l3_agent_options()
            files["openvswitch_agent.ini"] = spec.bridge_options()
            for name in ("l3", "openvswitch"):
                host.write(
                    f"/etc/systemd/system/neutron-{name}-agent.service",
                    _NEUTRON_UNIT.format(
                        program=f"{name}-agent", ini=f"{name}_agent"
                    ),
                )
            host.run("systemctl", "mask", "ovn-controller", "ovn-host")
        for name, values in files.items():
            host.write(f"/etc/neutron/{name}", options.render(values))

    def _set_up_switch(self) -> None:
        self.machine.shell(_BRIDGES)
        if self.spec.profile == "l3":
            self.machine.shell(_L3_SWITCH)
            return
        identity = ovn.identity(NAME, _TUNNEL_ADDRESS)
        # Open vSwitch sets the id from this file at each boot.
        self.machine.write(
            "/etc/openvswitch/system-id.conf", identity["system-id"]
        )
        self.machine.run(
            *("ovs-vsctl", "set", "open", "."),
            *(f"external_ids:{k}={v}" for k, v in identity.items()),
        )
        self.machine.run("systemctl", "restart", "ovn-controller")

    def _follow_manual(self) -> None:
        profile, machine = self.spec.profile, self.machine
        ini = {"ovn": "ovn_vpn_agent", "l3": "l3_agent"}[profile]
        settings = manual.block(f"{profile}-settings")
        if self.spec.daemon == "libreswan":
            settings += manual.block("ovn-libreswan-settings")
        machine.run("tee", "-a", f"/etc/neutron/{ini}.ini", input=settings)
        if profile == "l3":
            machine.run("systemctl", "enable", self.unit)
            machine.shell("systemctl enable --now neutron-openvswitch-agent")
        self._run_block(f"{profile}-start")
        waiting.wait_until(
            lambda: self._agent_listens(NAME), "the node's agent", 300, 2
        )

    def _run_block(self, name: str) -> None:
        script = f"cd /root\n{manual.block(name)}"
        self.machine.run("bash", "-ec", script, timeout=600)
