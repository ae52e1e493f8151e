"""A real Keystone in front of a cloud's API."""

import dataclasses

from tools.lab import cloud
from tools.lab import fabric
from tools.lab import neutron
from tools.lab import options
from tools.lab import services
from tools.lab import venvs

VENV = venvs.Venv("keystone", ("keystone==30.0.0", "PyMySQL", "eventlet"))
_PORT = 5000
URL = f"http://{fabric.CONTROLLER}:{_PORT}/v3"
# The name of the administrator and of their project.
ADMIN = "admin"
PASSWORD = "lab"
REGION = "RegionOne"
# The start of a command that runs a client as the administrator.
CREDENTIALS = (
    *("env", f"OS_AUTH_URL={URL}", f"OS_PASSWORD={PASSWORD}"),
    *(f"OS_{each}={ADMIN}" for each in ("USERNAME", "PROJECT_NAME")),
    *(f"OS_{each}_DOMAIN_ID=default" for each in ("USER", "PROJECT")),
)

# Prints a token of the administrator.
_REGISTER_NEUTRON = f"""
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

session = Session(v3.Password(
    "{URL}", username="{ADMIN}", password="{PASSWORD}", project_name="{ADMIN}",
    user_domain_id="default", project_domain_id="default"))
service = session.post(
    "{URL}/services", json=dict(service=dict(type="network"))).json()
session.post("{URL}/endpoints", json=dict(endpoint=dict(
    service_id=service["service"]["id"], interface="public",
    region_id="{REGION}", url="{neutron.API_URL}")))
print(session.get_token())
"""
_AUTHENTICATION: options.Options = {
    "DEFAULT": {"auth_strategy": "keystone"},
    "keystone_authtoken": {
        "www_authenticate_uri": URL,
        "auth_url": URL,
        "auth_type": "password",
        "username": ADMIN,
        "password": PASSWORD,
        "project_name": ADMIN,
        "user_domain_id": "default",
        "project_domain_id": "default",
    },
}


def add_to(target: cloud.Cloud) -> None:
    """From here on the API wants tokens, and `target.api` has one."""
    _prepare(target)
    node = target.controller
    argv = neutron.uwsgi(VENV, _PORT, "--module", "keystone.wsgi.api")
    target.services["keystone"] = services.Service(
        node, "keystone", argv, ready=lambda: node.listens_on(_PORT)
    ).start()
    token = node.python(_REGISTER_NEUTRON).strip()
    target.api = dataclasses.replace(target.api, token=token)
    target.servers["api"].configure(_AUTHENTICATION)
    target.servers["api"].restart()
    for chassis in target.chassis:
        # It is running: this waits until the new API process knows so.
        chassis.agent.start()


def _prepare(target: cloud.Cloud) -> None:
    database = target.database.server.create("keystone")
    settings: options.Options = {
        "database": {"connection": database.url},
        "identity": {"password_hash_rounds": 4},
    }
    node = target.controller
    node.write("/etc/keystone/keystone.conf", options.render(settings))
    manage = VENV.program("keystone-manage")
    node.run(manage, "db_sync")
    node.run(
        manage, "fernet_setup", "--keystone-user=root", "--keystone-group=root"
    )
    node.run(
        *(manage, "bootstrap", f"--bootstrap-password={PASSWORD}"),
        f"--bootstrap-region-id={REGION}",
        f"--bootstrap-public-url={URL}",
        f"--bootstrap-internal-url={URL}",
    )
