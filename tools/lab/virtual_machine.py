"""A node that has a kernel, a disk and systemd of its own."""

from collections.abc import Mapping
from collections.abc import Sequence
import shlex

from tools.lab import kernel
from tools.lab import nodes
from tools.lab import services
from tools.lab import venvs
from tools.lab import waiting

_DISK = "/dev/shm/disk.img"
_GUEST = "169.254.9.2"
_SSH = ("ssh", "-F", "/dev/null", "-S", "/run/ssh-guest", f"root@{_GUEST}")
# The guest leaves checksums open. Each network's veth fills them in.
_CABLE = """
ip tuntap add "tap-$1" mode tap
ip link add name "to-$1" up type bridge mcast_snooping 0
for device in "to-$1" "tap-$1" "$1"; do
    sysctl -qw "net.ipv6.conf.$device.disable_ipv6=1"
done
for device in "tap-$1" "$1"; do ip link set "$device" master "to-$1" up; done
"""
# Only the host of the guest is on the link that ssh uses.
_PREPARE = f"""
ip tuntap add tap-ssh mode tap
ip address add 169.254.9.1/24 dev tap-ssh
ip link set tap-ssh up
passwd --quiet --delete root
printf '%s\\n' 'ListenAddress {_GUEST}' 'PermitRootLogin yes' 'UsePAM no' \\
    'PermitEmptyPasswords yes' 'MaxSessions 200' \\
    > /etc/ssh/sshd_config.d/lab.conf
hostname > /etc/hostname
for folder in {nodes.SHARED} {venvs.SOURCE}; do
    echo "none $folder hostfs $folder 0 0"
done > /etc/fstab
systemctl --quiet enable lab-network
systemctl --quiet mask getty-static keepalived haproxy radvd apt-daily.timer \\
    apt-daily-upgrade.timer
"""
_NETWORK_UNIT = """
[Unit]
Before=network.target ssh.service
Wants=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -e /etc/lab-network
[Install]
WantedBy=multi-user.target
"""
_MAKE_DISK = f"""
mount --bind / /mnt
while [ $# -gt 0 ]; do
    mkdir -p "/mnt$2"
    mount --bind "$1" "/mnt$2"
    shift 2
done
mke2fs -q -t ext4 -O ^has_journal -d /mnt {_DISK} 4G
umount --recursive /mnt
"""


class VirtualMachine(nodes.Node):
    """It runs in user-mode Linux on `host`, from a copy of that node's files.

    Commands reach it through ssh.
    """

    def __init__(self, host: nodes.Node) -> None:
        super().__init__(host.name, host.folder)
        self._host = host
        self.pid = host.pid

    def build(
        self, networks: Mapping[str, str], folders: Mapping[str, str]
    ) -> None:
        """Make its disk, with each of the host's `folders` at a new path.

        `networks` has an address, or nothing, for each device of the host
        that it takes over.
        """
        host, self._devices = self._host, ["ssh", *networks]
        lines = []
        addresses = [f"{_GUEST}/24", *networks.values()]
        for number, name in enumerate(self._devices):
            lines.append(f"ip link set vec{number} name {name} up")
            if address := addresses[number]:
                lines.append(f"ip address add {address} dev {name}")
        for name in networks:
            host.shell(_CABLE, name)
        host.write("/etc/lab-network", "\n".join(lines))
        host.write("/etc/systemd/system/lab-network.service", _NETWORK_UNIT)
        host.shell(_PREPARE)
        host.shell(_MAKE_DISK, *(p for pair in folders.items() for p in pair))

    def power_on(self) -> None:
        host = self._host
        argv = [
            *kernel.command_on(host),
            *("mem=4G", f"ubd0={_DISK}", "root=/dev/ubda"),
            *("security=apparmor", "apparmor=1"),
            *(
                f"vec{number}:transport=tap,ifname=tap-{name},"
                f"mac=02:00:00:00:09:0{number}"
                for number, name in enumerate(self._devices)
            ),
        ]
        probe = ("timeout", "1", "bash", "-c", f"< /dev/tcp/{_GUEST}/22")
        self._kernel = services.Service(
            host,
            "console",
            argv,
            ready=lambda: not host.run(*probe, check=False).returncode,
        ).start()
        self._login = services.Service(
            host,
            "ssh",
            [_SSH[0], "-MN", "-oStrictHostKeyChecking=no", *_SSH[1:]],
            ready=lambda: host.exists("/run/ssh-guest"),
        ).start()
        # A unit that has failed makes this fail, and a test will say which.
        self.run("systemctl", "is-system-running", "--wait", check=False)

    def reboot(self) -> None:
        self.run("systemctl", "poweroff", check=False)
        waiting.wait_until(lambda: not self._kernel.running, "power-off", 180)
        self._login.stop()
        self.power_on()

    @property
    def is_up(self) -> bool:
        return self._host.is_up

    def has_process(self, pid: int) -> bool:
        return self.exists(f"/proc/{pid}")

    def _command(
        self, argv: Sequence[str], env: Mapping[str, str]
    ) -> list[str]:
        variables = (f"{name}={value}" for name, value in env.items())
        remote = shlex.join(["exec", "env", *variables, *argv])
        return super()._command([*_SSH, remote], env)
