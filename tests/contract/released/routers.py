"""The routers of the pinned cases, as the server and the agent see them."""

import functools
import json
import types
from unittest import mock
import zlib

from neutron.db import models_v2
from neutron_lib.db import model_base
from oslo_config import cfg
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_vpnaas import wire
from neutron_vpnaas.conf import agent as options
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.server.desired import replies
from tests.contract.released import pinned


@functools.cache
def todays_replies():
    """Store each case's rows, and return what today's server sends."""
    engine = sa.create_engine("sqlite://")
    model_base.BASEV2.metadata.create_all(engine)
    found = {}
    for case, rows in pinned.cases("rows").items():
        with orm.Session(engine) as session:
            _insert(session, models.VPNService, rows["service"])
            for each in rows["connections"]:
                _insert_connection(session, each)
            tunnels = hosting.connections(session, sa.true())
            reply = replies.build(tunnels, lambda networks: None)
        found[case] = json.loads(json.dumps(reply.services))
    engine.dispose()
    return found


def connections():
    """List (server, case, connections) for the replies of both servers."""
    return [
        (server, case, router.enabled_connections)
        for server, by_case in (
            ("released", pinned.cases("replies")),
            ("today's", todays_replies()),
        )
        for case, services in by_case.items()
        for router in wire.read_desired(services).values()
    ]


def running_as_neutron():
    """Make the group that charon's settings name the same on any machine."""
    group = types.SimpleNamespace(gr_name="neutron")
    return mock.patch("grp.getgrgid", return_value=group)


def agent_conf(**overrides):
    """Return the agent's options. Overrides are given by group."""
    conf = cfg.ConfigOpts()
    options.register_l3_options(conf)
    conf.register_opt(cfg.StrOpt("state_path", default="/var/lib/neutron"))
    for group, values in overrides.items():
        for name, value in values.items():
            conf.set_override(name, value, group)
    return conf


def _insert(session, model, row):
    session.execute(model.__table__.insert().prefix_with("OR IGNORE"), row)


def _insert_connection(session, rows):
    connection = rows["connection"]
    id_ = connection["id"]
    _insert(session, models.IPsecSiteConnection, connection)
    _insert(session, models.IKEPolicy, rows["ikepolicy"])
    _insert(session, models.IPsecPolicy, rows["ipsecpolicy"])
    for cidr in rows["local_cidrs"]:
        _insert_subnet(session, cidr)
    for side in ("local", "peer"):
        group = connection[f"{side}_ep_group_id"]
        for position, cidr in enumerate(rows[f"{side}_cidrs"]):
            row = {"position": position}
            if group:
                row |= {"endpoint_group_id": group, "endpoint": cidr}
                _insert(session, models.VPNEndpoint, row)
            elif side == "peer":
                row |= {"ipsec_site_connection_id": id_, "cidr": cidr}
                _insert(session, models.IPsecPeerCidr, row)


def _insert_subnet(session, cidr):
    """The subnet's id is its CIDR."""
    subnet = {
        "id": cidr,
        "cidr": cidr,
        "ip_version": 6 if ":" in cidr else 4,
        "network_id": "network",
        "standard_attr_id": zlib.crc32(cidr.encode()),
    }
    _insert(session, models_v2.Subnet, subnet)
