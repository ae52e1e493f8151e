"""A real Keystone in front of a cloud's API."""

import dataclasses

from tools.lab import cloud
from tools.lab import fabric
from tools.lab import neutron
from tools.lab import options
from tools.lab import rest
from tools.lab import services
from tools.lab import venvs

VENV = venvs.Venv("keystone", ("keystone==30.0.0", "PyMySQL", "eventlet"))
_PORT = 5000
URL = f"http://{fabric.CONTROLLER}:{_PORT}/v3"
# The name of the administrator and of their project.
ADMIN = "admin"
PASSWORD = "lab"
REGION = "RegionOne"


def credentials(user: str) -> tuple[str, ...]:
    """Give the start of a command that runs a client as this user."""
    return (
        *("env", f"OS_AUTH_URL={URL}", f"OS_PASSWORD={PASSWORD}"),
        *(f"OS_{each}={user}" for each in ("USERNAME", "PROJECT_NAME")),
        *(f"OS_{each}_DOMAIN_ID=default" for each in ("USER", "PROJECT")),
    )


CREDENTIALS = credentials(ADMIN)

_LOG_IN = f"""
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

def log_in(name):
    return Session(v3.Password(
        "{URL}", username=name, password="{PASSWORD}", project_name=name,
        user_domain_id="default", project_domain_id="default"))

def create(kind, **fields):
    reply = admin.post(f"{URL}/{{kind}}s", json={{kind: fields}})
    return reply.json()[kind]["id"]

admin = log_in("{ADMIN}")
"""
# Both scripts print a token.
_ADD_SERVICE = f"""{_LOG_IN}
import sys

kind, url = sys.argv[1:]
create("endpoint", service_id=create("service", type=kind),
       interface="public", region_id="{REGION}", url=url)
print(admin.get_token())
"""
_ADD_MEMBER = f"""{_LOG_IN}
import sys

name = sys.argv[1]
project = create("project", name=name)
user = create("user", name=name, password="{PASSWORD}")
(role,) = admin.get("{URL}/roles?name=member").json()["roles"]
admin.put(f"{URL}/projects/{{project}}/users/{{user}}/roles/{{role['id']}}")
print(project, log_in(name).get_token())
"""
AUTHENTICATION: options.Options = {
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
    token = add_service(target, "network", neutron.API_URL)
    target.api = dataclasses.replace(target.api, token=token)
    target.servers["api"].configure(AUTHENTICATION)
    target.servers["api"].restart()
    for chassis in target.chassis:
        # It is running: this waits until the new API process knows so.
        chassis.agent.start()


def add_service(target: cloud.Cloud, kind: str, url: str) -> str:
    """Put it in the catalogue, and give a token of the administrator."""
    return target.controller.python(_ADD_SERVICE, kind, url).strip()


def add_member(target: cloud.Cloud, name: str) -> rest.Client:
    """Make a project with one plain member, both of this name."""
    project, token = target.controller.python(_ADD_MEMBER, name).split()
    return dataclasses.replace(target.api, project=project, token=token)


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
