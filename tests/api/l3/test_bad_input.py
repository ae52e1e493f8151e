"""Requests that must be refused, each with its status and type."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import SERVICES
from tests.api.case import UNKNOWN_ID

LONG = "x" * 256
NO_TEXT = (None, 7, ["a"], {"a": 1}, LONG, "\ud800")
NO_LINE = (*NO_TEXT, "a\x00b", "a\n")
BAD_VALUES = {
    SERVICES: {
        "name": NO_LINE,
        "description": (*NO_TEXT, "\x1b[2J"),
        "router_id": (None, "", "router", 7),
        "subnet_id": ("subnet", 7),
        "flavor_id": ("gold",),
        "admin_state_up": (None, "maybe", []),
        "status": ("ACTIVE",),
        "colour": ("red",),
    },
    IKE_POLICIES: {
        "auth_algorithm": (None, "", "md5", ["sha256"]),
        "ike_version": ("v3", 2),
        "lifetime": (
            3600,
            {"value": 59},
            {"value": 2**31},
            {"value": None},
            {"units": "kilobytes"},
            {"hours": 1},
        ),
    },
    IPSEC_POLICIES: {"pfs": ("group1",), "encapsulation_mode": ("beet",)},
    GROUPS: {
        "type": (None, "host"),
        "endpoints": (
            [{"vlan": 1}],
            {"a": 1},
            [None],
            [""],
            [LONG],
            [f"10.{n}.0.0/24" for n in range(256)],
        ),
    },
    CONNECTIONS: {
        "psk": (*NO_TEXT, ""),
        "peer_id": (*NO_LINE, "", "@", "%any", "a b", "a\n\tright=%any"),
        "local_id": (7, LONG, "a\n", 'CN="a"'),
        "peer_address": (*NO_LINE, "", "a..b", "10.1", "fe80::1%eth0", "a b"),
        "peer_cidrs": (
            ["10.2.0.0"],
            ["10.2.0.0/33"],
            ["10.2.0.0/24", "10.2.0.0/24"],
            ["fd00::/64", "FD00::/64"],
            [["10.2.0.0/24"]],
        ),
        "mtu": (None, -1, 65536, 1e400, "big", True, 1500.5),
        "dpd": (
            "hold",
            {"action": "panic"},
            {"interval": "soon"},
            {"timeout": 2**31},
            {"action": "hold", "actions": "clear"},
        ),
        "initiator": ("never",),
        "auth_mode": ("eap",),
    },
}


class FieldTest(case.L3TestCase):
    def test_bad_value_gets_a_400_that_names_the_field(self):
        for collection, fields in BAD_VALUES.items():
            valid = self.valid_fields(collection)
            for field, values in fields.items():
                for value in values:
                    with self.refused(400, "HTTPBadRequest", field):
                        self.create(collection, **valid | {field: value})

    def test_update_is_checked_like_creation(self):
        connection_id = self.connect()["id"]
        for field, values in BAD_VALUES[CONNECTIONS].items():
            with self.refused(400, "HTTPBadRequest", field):
                self.user.update(
                    CONNECTIONS, connection_id, **{field: values[0]}
                )
        with self.refused(400, "HTTPBadRequest", "vpnservice_id"):
            self.user.update(
                CONNECTIONS, connection_id, vpnservice_id=UNKNOWN_ID
            )


class GroupTest(case.L3TestCase):
    def test_group_needs_endpoints(self):
        with self.refused(400, "MissingEndpointForEndpointGroup"):
            self.group("cidr")

    def test_malformed_or_repeated_endpoint_is_refused(self):
        subnet_id = self.home.subnets[0]["id"]
        for group_type, *endpoints in (
            ("cidr", "10.1.0.0"),
            ("cidr", "10.1.0.0/24", "10.1.0.0/24"),
            ("cidr", "fd00::/64", "FD00::/64"),
            ("subnet", "private"),
            ("subnet", subnet_id, subnet_id.upper()),
            ("vlan", "a", "A"),
        ):
            with self.refused(
                400, "InvalidEndpointInEndpointGroup", endpoints[-1]
            ):
                self.group(group_type, *endpoints)

    def test_subnet_must_exist(self):
        with self.refused(400, "NonExistingSubnetInEndpointGroup"):
            self.group("subnet", UNKNOWN_ID)


class ServiceTest(case.L3TestCase):
    def test_router_must_exist(self):
        with self.refused(404, "RouterNotFound"):
            self.create(SERVICES, router_id=UNKNOWN_ID)

    def test_subnet_must_be_on_the_router(self):
        for subnet_id in (UNKNOWN_ID, self.public_network["subnets"][0]):
            with self.refused(400, "SubnetIsNotConnectedToRouter"):
                self.create(
                    SERVICES,
                    router_id=self.home.router_id,
                    subnet_id=subnet_id,
                )
