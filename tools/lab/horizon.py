"""A real Horizon with the VPN dashboard, beside a cloud that has Keystone."""

import json

from tools.lab import cloud
from tools.lab import fabric
from tools.lab import keystone
from tools.lab import neutron
from tools.lab import services
from tools.lab import venvs

VENV = venvs.Venv(
    "horizon",
    ("horizon==27.0.0", "neutron-vpnaas-dashboard==15.0.0", "beautifulsoup4"),
)
_PORT = 8080
# Without the underscores, the two names would replace some of Horizon's own.
_SETTINGS = f"""
import neutron_vpnaas_dashboard.enabled as _vpn
import openstack_dashboard.local.enabled as _local

_local.__path__ += _vpn.__path__
DEBUG = False
ALLOWED_HOSTS = ["*"]
SECRET_KEY = "lab"
OPENSTACK_KEYSTONE_URL = "{keystone.URL}"
STATIC_ROOT = "/var/lib/horizon/static"
COMPRESS_ENABLED = True
COMPRESS_OFFLINE = False
AVAILABLE_THEMES = [("default", "Default", "themes/default")]
CACHES = {{"default": {{
    "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
    "OPTIONS": {{"MAX_ENTRIES": 100000}},
}}}}
"""
_ENVIRONMENT = {
    "PYTHONPATH": "/etc/horizon",
    "DJANGO_SETTINGS_MODULE": "openstack_dashboard.settings",
}


def add_to(target: cloud.Cloud) -> None:
    node = target.controller
    node.write("/etc/horizon/local/__init__.py", "")
    node.write("/etc/horizon/local/local_settings.py", _SETTINGS)
    node.run(
        *(
            VENV.program("django-admin"),
            "collectstatic",
            "--noinput",
            "--link",
        ),
        env=_ENVIRONMENT,
        timeout=400,
    )
    argv = neutron.uwsgi(VENV, _PORT, "--module", "openstack_dashboard.wsgi")
    services.Service(
        node, "horizon", argv, _ENVIRONMENT, lambda: node.listens_on(_PORT)
    ).start()


def visit(target: cloud.Cloud, user: str, page: str, **changes: object) -> str:
    """Give a VPN page. With changes, fill in its form and give the reply."""
    return target.controller.run(
        *(VENV.program("python"), "-P"),
        f"{venvs.SOURCE}/tools/lab/guest/browser.py",
        *(f"http://{fabric.CONTROLLER}:{_PORT}", user, keystone.PASSWORD),
        f"/project/vpn/{page}",
        input=json.dumps(changes),
        timeout=300,
    ).stdout
