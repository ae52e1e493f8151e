"""Filters, sorting and pagination."""

import urllib.parse

from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS


class Listing:
    def setUp(self):
        super().setUp()
        self.owner = self.new_project()
        for name, group_type in zip(
            "cadeb", ["vlan", "cidr", "vlan", "cidr", "vlan"], strict=True
        ):
            endpoints = ["10.0.0.0/24", "10.0.1.0/24", "10.0.2.0/24"]
            self.create(
                GROUPS,
                self.owner,
                name=name,
                type=group_type,
                endpoints=endpoints,
            )

    def _names(self, api=None, **query):
        groups = (api or self.owner).list(GROUPS, **query)
        return "".join(group["name"] for group in groups)

    def _follow(self, body, relation):
        (href,) = (
            link["href"]
            for link in body["endpoint_groups_links"]
            if link["rel"] == relation
        )
        query = urllib.parse.urlsplit(href).query
        return self.owner.call("GET", f"{GROUPS}?{query}")

    def test_filters(self):
        by_name = {"sort_key": "name", "sort_dir": "asc"}
        self.assertEqual("ae", self._names(type="cidr", **by_name))
        self.assertEqual("ad", self._names(name=["d", "a"], **by_name))
        self.assertEqual("", self._names(type="nonsense"))
        for field in ("project_id", "tenant_id"):
            owned = {field: self.owner.project}
            self.assertEqual(
                "abcde", self._names(self.admin, **owned, **by_name)
            )
            self.assertEqual("", self._names(self.user, **owned))

    def test_sorting(self):
        for first in ("tenant_id", "project_id"):
            order = {"sort_key": [first, "name"], "sort_dir": ["asc", "desc"]}
            self.assertEqual("edcba", self._names(**order))

    def test_pages_lead_forward_and_back(self):
        def names(body):
            groups = body["endpoint_groups"]
            self.assertEqual({3}, {len(each["endpoints"]) for each in groups})
            return "".join(group["name"] for group in groups)

        query = "limit=2&sort_key=name&sort_dir=asc"
        pages = [self.owner.call("GET", f"{GROUPS}?{query}")]
        for relation in ("next", "next", "previous", "previous"):
            pages.append(self._follow(pages[-1], relation))
        self.assertEqual(
            ["ab", "cd", "e", "cd", "ab"], list(map(names, pages))
        )
        self.assertEqual(5, len(self._names(limit=10**30)))

    def test_pages_by_time_include_the_rows_without_one(self):
        new, *old = (
            self.connect(peer_cidrs=[f"10.8.{n}.0/24"])["id"] for n in range(3)
        )
        for id_ in old:
            self.tamper(
                "ipsec_site_connections",
                id_,
                status_changed_at=None,
                created_at=None,
            )
        for key in ("status_changed_at", "created_at"):
            query = {"sort_key": key, "sort_dir": "desc", "limit": 1}
            for id_ in (new, *sorted(old)):
                (found,) = self.user.list(CONNECTIONS, **query)
                self.assertEqual(id_, found["id"])
                query["marker"] = id_
