"""No request gets a 500, and one that is refused stores nothing."""

import urllib.parse

import hypothesis
from hypothesis import strategies as st

from tests.api import case
from tools.lab import rest

_SEEDED = hypothesis.settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
_NEARLY_RIGHT = st.sampled_from(
    [
        *("", " ", "0", "1400", "true", "@", "a@b", "a..b", "CN=a", "ß", "%s"),
        *("10.2.0.0/24", "10.1.0.0/24", "0.0.0.0/0", "::/0", "fd00:2::1/64"),
        *("203.0.113.1", "::1", "::ffff:1.2.3.4", "localhost", "x" * 255),
        *("sha1", "3des", "aes-256-gcm-16", "group31", "v2", "ah-esp", "hold"),
        *("subnet", "cidr", "vlan", "seconds", "\N{KEY}", case.UNKNOWN_ID),
        *(0, 59, 60, 1280, 2**31 - 1, 2**31, 2**64, -1),
    ]
)
_TEXT = st.text(st.characters(), max_size=8)
_PARTS = st.sampled_from(
    ["units", "value", "action", "actions", "interval", "timeout"]
)
_VALUES = st.recursive(
    st.one_of(
        _NEARLY_RIGHT,
        _NEARLY_RIGHT,
        _TEXT,
        st.none() | st.booleans() | st.integers() | st.floats(),
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(_PARTS | _TEXT, inner, max_size=2)
    ),
    max_leaves=3,
)


class Requests:
    def setUp(self):
        super().setUp()
        self.rows = {
            collection: self.create(
                collection, **self.valid_fields(collection)
            )
            for collection in case.COLLECTIONS
        }
        self.fields = st.sampled_from(
            [
                (collection, field)
                for collection, row in self.rows.items()
                for field in sorted(row)
            ]
        )

    def _send(self, method, path, body=None):
        before = self.stored()
        response = self.admin.request(method, path, body)
        self.assertLess(response.status, 500, response.body)
        if response.status >= 400:
            self.assertEqual(before, self.stored())
        return response

    def _bodies(self):
        ids = st.sampled_from(
            [
                *(row["id"] for row in self.rows.values()),
                *(subnet["id"] for subnet in self.home.subnets),
            ]
        )
        # Ids differ from run to run, but their places in the list do not.
        return st.tuples(
            self.fields, _VALUES | ids | st.lists(ids, max_size=2)
        )

    def test_create(self):
        created = set()

        @_SEEDED
        @hypothesis.given(self._bodies())
        def check(generated):
            (collection, field), value = generated
            fields = self.valid_fields(collection) | {field: value}
            if collection == case.CONNECTIONS and field != "peer_address":
                fields["peer_address"] = "203.0.113.77"
            name = rest.member_name(collection)
            response = self._send("POST", collection, {name: fields})
            if response.status == 201:
                self.admin.delete(collection, response.body[name]["id"])
                created.add(collection)

        for collection in case.COLLECTIONS:
            check = hypothesis.example(((collection, "name"), "a"))(check)
        check()
        self.assertEqual(set(case.COLLECTIONS), created)

    def test_update(self):
        @_SEEDED
        @hypothesis.given(self._bodies())
        def check(generated):
            (collection, field), value = generated
            path = f"{collection}/{self.rows[collection]['id']}"
            body = {rest.member_name(collection): {field: value}}
            self._send("PUT", path, body)

        check()
        connection = self.rows[case.CONNECTIONS]
        self.assertIn(connection["id"], self.agents.connections())

    def test_list(self):
        paging = st.sampled_from(["limit", "marker", "fields", "sort_key"])

        @_SEEDED
        @hypothesis.given(
            self.fields, paging, _NEARLY_RIGHT | _TEXT, st.booleans()
        )
        def check(chosen, option, value, as_filter):
            collection, field = chosen
            query = {"limit": 2, field if as_filter else option: value}
            text = urllib.parse.urlencode(query, errors="replace")
            self._send("GET", f"{collection}?{text}")

        check()
