"""Creating, changing and deleting certificates, and warning of expiry."""

from collections.abc import Iterator
import contextlib
import datetime
from typing import Any

from neutron_lib import rpc
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_utils import timeutils
import sqlalchemy as sa

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.server import _notifications
from neutron_vpnaas.server.resources import _shared_edits
from neutron_vpnaas.server.resources import _x509
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

EXPIRING = "certificate.expiring"

_KIND = resources.CERTIFICATE
_Certificate = models.VPNCertificate
_NOTICE = datetime.timedelta(days=30)
_REMINDER = datetime.timedelta(days=7)
_ANNOUNCED = (
    "id",
    "name",
    "project_id",
    "subject",
    "fingerprint",
    "expires_at",
)


@retried
def create(context: Context, body: View) -> View:
    body = {k: v for k, v in body.items() if v is not attributes.ABSENT}
    row = _Certificate(**_columns(body, _Certificate()))
    with changes.transaction(context) as change:
        return change.create(_KIND, row, _without_key(body))


def update(context: Context, certificate_id: str, body: View) -> View:
    def edit(change: changes.Transaction, row: Any) -> dict[str, Any]:
        return changes.differing(row, _columns(body, row))

    return _shared_edits.update(
        context, _KIND, certificate_id, _without_key(body), edit
    )


@retried
def delete(context: Context, certificate_id: str) -> None:
    with changes.transaction(context) as change:
        row = resources.get_to_change(context, _KIND, certificate_id)
        if usage.has_connections(change.session, row):
            raise exceptions.VPNCertificateInUse(certificate_id=row.id)
        change.delete(_KIND, row)


def announce_expiries(context: Context) -> None:
    """Notify 30 days before an expiry, and then weekly until it comes."""
    if not _notifications.are_enabled():
        return
    notifier = rpc.get_notifier("network")
    for view in _claim_expiring(context):
        notifier.warn(context, EXPIRING, {_KIND.name: view})


@retried
def _claim_expiring(context: Context) -> list[View]:
    now = timeutils.utcnow().replace(microsecond=0)
    notified_at = _Certificate.expiry_notified_at
    is_due = (_Certificate.expires_at <= now + _NOTICE) & (
        notified_at.is_(None)
        | ((notified_at <= now - _REMINDER) & (_Certificate.expires_at > now))
    )
    claimed = []
    with db_api.CONTEXT_WRITER.using(context) as session:
        query = sa.select(_Certificate).where(is_due).order_by(_Certificate.id)
        for row in session.scalars(query).all():
            # Of several servers, only the one whose update counts notifies.
            result: Any = session.execute(
                sa.update(_Certificate)
                .where(_Certificate.id == row.id, is_due)
                .values(expiry_notified_at=now),
                execution_options={"synchronize_session": False},
            )
            if result.rowcount:
                claimed.append(views.render(_KIND, row, _ANNOUNCED))
    return claimed


def _without_key(body: View) -> View:
    """Give the request as other plugins' callbacks may see it."""
    return body | {"private_key": None} if "private_key" in body else body


def _columns(body: View, row: _Certificate) -> dict[str, Any]:
    values = views.columns(_KIND.model, body)
    if "certificate" in body:
        with _naming("certificate"):
            chain = _x509.read_chain(body["certificate"], timeutils.utcnow())
        values["certificate"] = _x509.pem(chain)
        values["expires_at"] = _x509.expiry(chain)
        if values["expires_at"] != row.expires_at:
            values["expiry_notified_at"] = None
    else:
        chain = _x509.load(row.certificate)
    with _naming("private_key"):
        values["encrypted_private_key"] = _key(body, row, chain)
    if crl := body.get("crl", row.crl):
        with _naming("crl"):
            values["crl"] = _x509.read_crl(
                crl, chain, row.crl, timeutils.utcnow()
            )
    return values


def _key(body: View, row: _Certificate, chain: _x509.Chain) -> str | None:
    stored = row.encrypted_private_key
    if body.get("private_key"):
        key = _x509.read_key(body["private_key"], chain[0])
        is_same = stored and _secrets.decrypt(stored) == key
        return stored if is_same else _secrets.encrypt("private_key", key)
    if "private_key" in body or not stored:
        return None
    if chain[0].public_key() != _x509.load(row.certificate)[0].public_key():
        raise ValueError(
            "the stored one does not match the new certificate; send both"
        )
    return stored


@contextlib.contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise exceptions.VPNInvalidField(field=field, why=error) from None
