"""Neutron's API, with an administrator as the caller who names no other."""

from typing import Any

from neutron.wsgi import api

_ADMINISTRATOR = {
    "HTTP_X_USER_ID": "user-of-admin",
    "HTTP_X_PROJECT_ID": "admin",
    "HTTP_X_ROLES": "admin,member,reader",
}


def application(environ: dict[str, Any], start_response: Any) -> Any:
    if "HTTP_X_USER_ID" not in environ:
        environ.update(_ADMINISTRATOR)
    return api.application(environ, start_response)
