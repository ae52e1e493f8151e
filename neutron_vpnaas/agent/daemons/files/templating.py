"""The Jinja2 templates of the daemons' files, ours or the operator's."""

import base64
from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import pathlib
import re
from typing import Any
import weakref

import jinja2

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols

Variables = dict[str, Any]
Words = Callable[[model.Proposal], tuple[str, str, str]]

_PACKAGED = pathlib.Path(__file__).parents[1] / "templates"
# Some configuration files name upstream's packaged templates by this path.
_FORMER_DEFAULTS = "neutron_vpnaas/services/vpn/device_drivers/template/"
_UNSAFE = re.compile(r"[^\w .,:@/+-]", re.ASCII)
# A template renders only its daemon-wide part for this service.
NO_SERVICE: Variables = {"subnet": {}, "ipsec_site_connections": []}
_ENVIRONMENTS = weakref.WeakSet[jinja2.Environment]()


class TemplateError(protocols.Failure):
    """A template cannot be read or rendered."""


def forget_files() -> None:
    """Make every template read its files again when it is next used."""
    for environment in _ENVIRONMENTS:
        environment.cache = {}


def is_custom(path: str | None) -> bool:
    if not path:
        return False
    return _FORMER_DEFAULTS not in path or pathlib.Path(path).exists()


class Template:
    """It keeps each file, includes too, once it has read it without error."""

    def __init__(
        self, packaged: str, option: str = "", path: str | None = None
    ) -> None:
        self.is_custom = is_custom(path)
        file = _PACKAGED / packaged
        if path and self.is_custom:
            file = pathlib.Path(path).absolute()
        self._name = file.name
        self._title = f"{option} {file}".strip()
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([file.parent, "/"], "utf-8-sig"),
            auto_reload=False,
            keep_trailing_newline=True,
            # Operators' templates were written for Jinja2's defaults.
            trim_blocks=not self.is_custom,
            undefined=(
                jinja2.Undefined if self.is_custom else jinja2.StrictUndefined
            ),
        )
        _ENVIRONMENTS.add(self._environment)

    def render(self, **variables: object) -> str:
        try:
            template = self._environment.get_template(self._name)
            return template.render(variables) + "\n"
        except jinja2.TemplateSyntaxError as error:
            why = f"line {error.lineno}: {error.message}"
        except jinja2.TemplateNotFound as error:
            why = f"there is no file {error.name}"
        except UnicodeDecodeError:
            why = "it is not UTF-8 text"
        except Exception as error:
            # A template can raise whatever Python can.
            why = f"{type(error).__name__}: {error}"
        raise TemplateError(f"{self._title}: {why}")


def essence(text: str) -> str:
    """Leave out comment lines and blank lines."""
    lines = (line.rstrip() for line in text.splitlines())
    return "\n".join(
        line for line in lines if line and not line.lstrip().startswith("#")
    )


def service_variables(
    connections: Sequence[model.SiteConnection], rows: Sequence[Variables]
) -> Variables:
    """All of a router's connections appear under its first service."""
    if not connections:
        return NO_SERVICE
    return {
        **_harmless(
            {**connections[0].template_fields, "ipsec_site_connections": []}
        ),
        "ipsec_site_connections": rows,
    }


def connection_variables(
    connection: model.SiteConnection, words: Words
) -> Variables:
    """Give the variables that are the same for every daemon."""
    (row,) = connection.template_fields["ipsec_site_connections"]
    key = base64.b64encode(connection.shared_key.secret.encode()).decode()
    shortest = min(connection.ike.lifetime, connection.ipsec.lifetime)
    row = _harmless(row)
    for name, policy in (
        ("ikepolicy", connection.ike),
        ("ipsecpolicy", connection.ipsec),
    ):
        row[name].update(
            zip(
                constants.ALGORITHM_FIELDS,
                words(policy.proposals[0]),
                strict=True,
            )
        )
    return {
        **row,
        "psk": f"0s{key}",
        "initiator": "start"
        if row["initiator"] == "bi-directional"
        else "add",
        "local_cidrs": list(map(str, connection.traffic.local)),
        "peer_cidrs": list(map(str, connection.traffic.peer)),
        # The cap gives most connections one margin, so they can share IKE SAs.
        "rekey_margin": min(max(shortest // 10, 1), 60),
    }


def require_proposals(
    connection: model.SiteConnection, row: Variables, text: str
) -> None:
    """Refuse the text of a template that ignores additional proposals."""
    for name, policy in (
        ("ike_proposal", connection.ike),
        ("ipsec_proposal", connection.ipsec),
    ):
        if len(policy.proposals) > 1 and row[name] not in text:
            raise protocols.Failure(
                "the operator's template does not take additional_proposals"
            )


def _harmless(value: Any) -> Any:
    """Copy it, with no text that could end a line, a word or a quotation."""
    if isinstance(value, str):
        return _UNSAFE.sub("_", value)
    if isinstance(value, Mapping):
        return {key: _harmless(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_harmless, value))
    return value
