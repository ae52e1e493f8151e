import ipaddress
import unittest

import hypothesis
from hypothesis import strategies as st
import webob.exc

from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.extensions.schema import parsers
from tests.unit.agent.fakes import seeded

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)
CONVERTERS = [
    field["convert_to"]
    for resources in (
        attributes.CORE,
        attributes.ENDPOINT_GROUPS,
        attributes.FLAVORS,
    )
    for fields in resources.values()
    for field in fields.values()
    if field["allow_post"] or field["allow_put"]
]


class EveryFieldTest(unittest.TestCase):
    @seeded
    @hypothesis.given(JSON)
    def test_value_is_refused_cleanly_or_reads_the_same_again(self, value):
        for convert in CONVERTERS:
            try:
                parsed = convert(value)
            except webob.exc.HTTPBadRequest as error:
                self.assertRegex(error.detail, r"^Invalid input for \w+\. ")
                self.assertTrue(error.detail.isprintable())
            else:
                self.assertEqual(parsed, convert(parsed))


class ParserTest(unittest.TestCase):
    def _assert_splits(self, parser, accepted, refused):
        for text in accepted:
            self.assertEqual(text, parser(f" {text} "))
        for text in refused:
            with self.assertRaises(ValueError, msg=text):
                parser(text)

    def test_host(self):
        self._assert_splits(
            parsers.host,
            [
                "192.0.2.1",
                "2001:DB8::1",
                "GW",
                "a_b.example.",
                "bücher.example",
            ],
            [
                "010.0.0.1",
                "1.2.3",
                "0x7f",
                "a..b",
                ".",
                "x" * 64,
                "a/b",
                "a:1",
            ],
        )

    def test_identity(self):
        self._assert_splits(
            parsers.identity,
            ["::1", "@gw", "a@b", "CN=gw", "C=CH, O=A B,E=a@b", "/C=CH/CN=gw"],
            [
                "@@",
                "%any",
                "@#0",
                "keyid:#x",
                "*",
                "CN=*",
                "CN=",
                "a=b,",
                "é",
                "a\tb",
            ],
        )

    @seeded
    @hypothesis.given(st.ip_addresses(), st.integers(0, 32))
    def test_cidr_means_its_network_in_any_spelling(self, address, length):
        expected = ipaddress.ip_interface((address, length)).network
        for text in (str(address), address.exploded.upper()):
            self.assertEqual(expected, parsers.network(f"{text}/{length}"))

    @seeded
    @hypothesis.given(st.text(min_size=1, max_size=255))
    def test_any_key_is_kept(self, key):
        self.assertEqual(key, parsers.key(key))

    def test_refusal_does_not_quote_a_key(self):
        for value in ("secret" * 50, ["secret"], "secret\ud800"):
            with self.assertRaises(ValueError) as caught:
                parsers.key(value)
            self.assertNotIn("secret", str(caught.exception))
