"""The fields that a query may name."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.case import SERVICES


class QueryTest(case.L3TestCase):
    def test_every_scalar_field_is_a_filter_or_is_refused(self):
        connection = self.connect(name="n", description="d", local_id="me")
        for collection, row in (
            (CONNECTIONS, connection),
            (
                SERVICES,
                self.user.show(SERVICES, self.home.subnet_service["id"]),
            ),
            (IKE_POLICIES, self.home.ike),
        ):
            for field, value in row.items():
                if not value or isinstance(value, dict | list):
                    continue
                if field.endswith(("generation", "_detail", "_at")):
                    with self.refused(400, "HTTPBadRequest", field):
                        self.user.list(collection, **{field: value})
                    continue
                other = {int: 1, bool: False}.get(type(value), "other")
                for wanted, found in ((value, [row]), (other, [])):
                    query = {"id": row["id"], field: wanted}
                    self.assertEqual(
                        found, self.user.list(collection, **query)
                    )

    def test_fields_limit_the_reply(self):
        connection = self.connect(name="n")
        self.assertEqual(
            [{"name": "n", "dpd": connection["dpd"]}],
            self.user.list(CONNECTIONS, fields=["name", "dpd"], limit=5),
        )

    def test_bad_query_is_refused(self):
        for query in (
            {"colour": "red"},
            {"dpd": "hold"},
            {"peer_cidrs": "10.2.0.0/24"},
            {"sort_key": "psk", "sort_dir": "asc"},
        ):
            with self.refused(400, "HTTPBadRequest"):
                self.user.list(CONNECTIONS, **query)
        with self.refused(404, "IPsecSiteConnectionNotFound"):
            self.user.list(CONNECTIONS, limit=1, marker=case.UNKNOWN_ID)
