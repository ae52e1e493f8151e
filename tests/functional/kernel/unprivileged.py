"""Bring a Libreswan tunnel up as a user who has only privsep."""

import os
import pwd
import sys

from oslo_privsep import priv_context

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice
from tests.functional.kernel import farends
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tools.lab import waiting


def main(state_path):
    privileged.context.start(priv_context.Method.FORK)
    user = pwd.getpwnam("nobody")
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    daemon = choice.make_libreswan(transit_bed.configuration(state_path))
    daemon.start(lambda router_id: None)
    place = protocols.Placement(transit_bed.TransitTestCase.namespace, True)
    wanted = [farends.as_model(tunnels.connection())]
    waiting.wait_until(
        lambda: daemon.apply(transit_bed.ROUTER, place, wanted).up, "a tunnel"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
