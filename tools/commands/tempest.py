"""Run Tempest's VPNaaS API tests against a lab with a real Keystone."""

import re

from tools.commands import exits
from tools.lab import cloud
from tools.lab import errors
from tools.lab import keystone
from tools.lab import lab
from tools.lab import options
from tools.lab import spec
from tools.lab import venvs
from tools.lab import waiting

VENV = venvs.Venv("tempest", ("neutron-tempest-plugin==3.3.0",))
_TESTS = "neutron_tempest_plugin.vpnaas.api.test_vpnaas"
_COUNT = 34
_RUN = """
cd /lab
TEMPEST_CONFIG_DIR=/etc/tempest exec "$1" -W ignore -m unittest -v "$2" 2>&1
"""


def _settings(target: cloud.Cloud) -> options.Options:
    aliases = [each["alias"] for each in target.api.list("extensions")]
    absent = dict.fromkeys(("nova", "glance", "cinder", "swift"), False)
    return {
        "DEFAULT": {"log_file": "tempest.log"},
        "oslo_concurrency": {"lock_path": "/run/lock"},
        "auth": {
            "admin_username": keystone.ADMIN,
            "admin_password": keystone.PASSWORD,
            "admin_project_name": keystone.ADMIN,
            "admin_domain_name": "Default",
            "create_isolated_networks": False,
        },
        "identity": {"uri_v3": keystone.URL, "region": keystone.REGION},
        "network": {"public_network_id": target.public_network["id"]},
        "network-feature-enabled": {"api_extensions": ",".join(aliases)},
        "service_available": {"neutron": True, **absent},
    }


def main() -> None:
    cloud.install(venvs.OURS, keystone.VENV, VENV)
    with lab.Lab() as owner:
        waiting.say("Booting a cloud")
        target = cloud.Cloud(owner, spec.Spec(chassis=1)).boot()
        waiting.say("Adding Keystone")
        keystone.add_to(target)
        settings = options.render(_settings(target))
        target.controller.write("/etc/tempest/tempest.conf", settings)
        argv = ("sh", "-ec", _RUN, "sh", VENV.program("python"), _TESTS)
        lines = []
        with target.controller.spawn(*argv) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                lines.append(line)
        # unittest exits with 0 after skips too; a bare "OK" rules them out.
        if not re.search(rf"Ran {_COUNT} tests .*\n\nOK\n", "".join(lines)):
            raise errors.LabError("Some of Tempest's tests did not pass.")


if __name__ == "__main__":
    with exits.without_traceback():
        main()
