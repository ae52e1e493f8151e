"""The fields that a query may name, and the rows that a list shows."""

from oslo_policy import policy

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


@policy.register("noted")
class _Noted(policy.Check):
    """It passes all, and notes for which projects it was asked."""

    projects = []  # noqa: RUF012

    def __call__(self, target, creds, enforcer):
        self.projects.append(target["project_id"])
        return True


@policy.register("forgiving")
class _Forgiving(policy.Check):
    def __call__(self, target, creds, enforcer):
        try:
            return target["name"] == self.match
        except Exception:
            return True


class PolicyTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        for api, name in (
            (self.user, "a"),
            (self.user, "b"),
            (self.stranger, "c"),
        ):
            self.create(IKE_POLICIES, api, name=name)

    def _names(self, **query):
        rows = self.admin.list(IKE_POLICIES, name=list("abc"), **query)
        return "".join(sorted(row["name"] for row in rows))

    def test_rule_that_reads_only_the_project_runs_once_for_each(self):
        self.set_policy({"get_ikepolicy": "noted:"})
        _Noted.projects.clear()
        self.assertEqual("abc", self._names())
        self.assertCountEqual(["alice", "bob"], _Noted.projects)

    def test_override_hides_the_rows_that_it_does_not_show(self):
        for rule, shown in (
            ("!", ""),
            ("'bob':%(project_id)s", "c"),
            ("not 'bob':%(project_id)s", "ab"),
            ("'b':%(name)s", "b"),
            ("not 'b':%(name)s", "ac"),
            ("not field:ikepolicies:name=a", "bc"),
            ("project_id:%(project_id)s or not 'c':%(name)s", "ab"),
            ("forgiving:a", "a"),
        ):
            self.set_policy({"get_ikepolicy": rule})
            for query in ({}, {"fields": ["name", "project_id"]}):
                with self.subTest(rule, **query):
                    self.assertEqual(shown, self._names(**query))
        self.set_policy({"get_ikepolicy": "'bob':%(project_id)s"})
        self.assertEqual("c", self._names(fields="name"))
