"""The option that names a project."""

import argparse
import re
from typing import Any

_ID = re.compile(r"[0-9a-f]{32}")


def add_filter(parser: Any) -> None:
    parser.add_argument(
        "--project",
        metavar="<project>",
        help="Only this project's (name or ID)",
    )
    add_domain(parser)


def add_domain(parser: Any) -> None:
    parser.add_argument(
        "--project-domain",
        metavar="<domain>",
        help="The project's domain (name or ID), if its name is not unique",
    )


def as_field(app: Any, args: argparse.Namespace) -> dict[str, str]:
    if getattr(args, "project", None) is None:
        return {}
    return {"project_id": find_id(app, args.project, args.project_domain)}


def given_or_own(app: Any, args: argparse.Namespace) -> str | None:
    """Give None only if the caller has no project, as without Keystone."""
    token = app.client_manager.auth_ref
    own: str | None = token.project_id if token else None
    return as_field(app, args).get("project_id", own)


def find_id(app: Any, name_or_id: str, domain: str | None) -> str:
    """Ask Keystone only if need be, since it may answer admins alone."""
    token = app.client_manager.auth_ref
    if token is None or _ID.fullmatch(name_or_id):
        return name_or_id
    if name_or_id == token.project_name and domain is None:
        return str(token.project_id)
    identity, within = app.client_manager.sdk_connection.identity, {}
    if domain is not None:
        found = identity.find_domain(domain, ignore_missing=False)
        within["domain_id"] = found.id
    project = identity.find_project(name_or_id, ignore_missing=False, **within)
    return str(project.id)
