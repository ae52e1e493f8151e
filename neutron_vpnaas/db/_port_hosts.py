"""Changing the host of bound VPN ports in Neutron's own tables."""

from collections.abc import Collection
from typing import Any

from neutron.db import models_v2
from neutron.plugins.ml2 import models as ml2_models
from neutron_lib.api.definitions import portbindings
from neutron_lib.db import standard_attr
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import models

_Port = models_v2.Port
_PortBinding = ml2_models.PortBinding
_Attributes = standard_attr.StandardAttribute
_NOT_BOUND = (
    portbindings.VIF_TYPE_UNBOUND,
    portbindings.VIF_TYPE_BINDING_FAILED,
)


def set_host(
    session: Session, router_ids: Collection[str], host: str
) -> dict[str, int]:
    """Give the new revision number of each port that was elsewhere."""
    queries = (
        query.join(_Port, _Port.id == _PortBinding.port_id).where(
            models.VPNExtGW.router_id.in_(router_ids),
            _PortBinding.host != host,
            # Only Neutron can bind a port that is not bound yet.
            _PortBinding.vif_type.not_in(_NOT_BOUND),
        )
        for query in bindings.bound_ports(_Port.id, _Port.standard_attr_id)
    )
    rows: Any = session.execute(sa.union_all(*queries))
    ports = {attributes_id: port_id for port_id, attributes_id in rows}
    # The new revision makes an update_port that runs meanwhile try again.
    session.execute(
        sa.update(_Attributes)
        .where(_Attributes.id.in_(ports))
        .values(
            revision_number=_Attributes.revision_number + 1,
            updated_at=timeutils.utcnow(),
        )
    )
    for model in (_PortBinding, ml2_models.PortBindingLevel):
        session.execute(
            sa.update(model)
            .where(model.port_id.in_(ports.values()))
            .values(host=host)
        )
    revisions = session.execute(
        sa.select(_Attributes.id, _Attributes.revision_number).where(
            _Attributes.id.in_(ports)
        )
    )
    return {ports[id_]: revision for id_, revision in revisions}
