"""Values come back as they were stored."""

from neutron_vpnaas.db import models
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IPSEC_POLICIES


class Storage:
    def test_every_algorithm_that_is_not_denied_can_be_stored(self):
        policy_id = self.create(IPSEC_POLICIES)["id"]
        for field, values in (
            ("auth_algorithm", models.AUTH_ALGORITHMS),
            ("encryption_algorithm", models.ENCRYPTION_ALGORITHMS),
            ("pfs", models.PFS_GROUPS),
        ):
            for value in set(values) - {"3des"}:
                reply = self.user.update(
                    IPSEC_POLICIES, policy_id, **{field: value}
                )
                self.assertEqual(value, reply[field])

    def test_lists_keep_the_order_in_which_they_were_typed(self):
        cidrs = ["10.9.0.0/24", "10.10.0.0/24", "10.3.0.0/24"]
        group = self.user.show(GROUPS, self.group("cidr", *cidrs))
        self.assertEqual(cidrs, group["endpoints"])
        connection = self.connect(peer_cidrs=cidrs)
        for order in (cidrs[::-1], cidrs[1:]):
            self.user.update(CONNECTIONS, connection["id"], peer_cidrs=order)
            (listed,) = self.user.list(CONNECTIONS)
            self.assertEqual(order, listed["peer_cidrs"])
