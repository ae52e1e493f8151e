"""Starting a router's BIRD, which speaks BGP in its tunnels."""

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import programs

# The distributions' packages add this user and this group.
USER = "bird"
# These two are within the folder that BIRD sees as /run.
SETTINGS, SOCKET = "bird.conf", "control/bird.ctl"
LOG = "log/bird.log"

_POWERS = "-all,+net_admin,+net_bind_service,+net_raw"


@privileged.context.entrypoint
def start(folder: str, namespace: str, recovers: bool) -> None:
    """With `recovers`, it asks its peers to keep the last BIRD's routes."""
    home = ipsec.in_base_dir(folder)
    program = programs.command("bird")
    if program is None:
        raise privileged.Error("BIRD is not installed")
    # BIRD's own options for a user would first read its settings as root.
    as_user = [
        *("setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"),
        *(f"--{kind}={_POWERS}" for kind in ("inh-caps", "ambient-caps")),
        *(f"--bounding-set={_POWERS}", "--no-new-privs"),
    ]
    options = ["-f", "-c", f"/run/{SETTINGS}", "-s", f"/run/{SOCKET}"]
    options += ["-R"] * recovers
    ipsec.spawn(home, namespace, home / LOG, [*as_user, program, *options])
