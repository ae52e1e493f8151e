"""AWS's files, as users save them."""

import json
import unittest

from neutron_vpnaas_client import _files
from neutron_vpnaas_client._connect import aws_file
from neutron_vpnaas_client._connect import far_end
from tests.unit.client import aws_samples

SAMPLE = aws_samples.Sample()
MEANING = far_end.FarEnd(
    "bgp", list(aws_samples.TUNNELS), aws_samples.BGP, SAMPLE.address
)


def _layouts(sample):
    return sample.xml(), sample.text(), sample.json()


class AwsFileTest(unittest.TestCase):
    def test_each_layout_and_encoding_means_the_same(self):
        queried = json.dumps(SAMPLE.xml()), f"vpn-a\t{SAMPLE.xml()}\tipsec.1"
        for text in (*_layouts(SAMPLE), *queried):
            for encoding in ("utf-8", "utf-8-sig", "utf-16"):
                for line_end in ("\n", "\r\n", " \r"):
                    saved = text.replace("\n", line_end).encode(encoding)
                    found = aws_file.parse(_files.as_text(saved))
                    self.assertEqual(MEANING, found)

    def test_static_routing(self):
        for text in _layouts(aws_samples.Sample(bgp={})):
            found = aws_file.parse(text)
            self.assertEqual(
                ("routed", MEANING.tunnels, {}),
                (found.route_mode, found.tunnels, found.bgp),
            )

    def test_inside_addresses_have_the_version_of_the_subnets(self):
        tunnels = [
            each
            | {
                "local_inside_address": f"fd00:{number}::2",
                "peer_inside_address": f"fd00:{number}::1",
            }
            for number, each in enumerate(aws_samples.TUNNELS, 1)
        ]
        for text in _layouts(aws_samples.Sample(tunnels=tunnels)):
            self.assertEqual(tunnels, aws_file.parse(text, 6).tunnels)
            self.assertRaisesRegex(
                ValueError, "no valid IPv4 address", aws_file.parse, text
            )

    def test_file_that_is_cut_anywhere_is_never_misread(self):
        for sample in (SAMPLE, aws_samples.Sample(bgp={})):
            for text in _layouts(sample):
                whole = aws_file.parse(text)
                for length in range(len(text) // 2, len(text)):
                    try:
                        self.assertEqual(whole, aws_file.parse(text[:length]))
                    except ValueError as error:
                        self.assertNotIn("made_up", str(error))

    def test_refusals_name_the_cause(self):
        text, key = SAMPLE.text(), aws_samples.TUNNELS[1]["psk"]
        for changed, words in (
            ("", "it has 0 tunnels"),
            (SAMPLE.xml() * 2, "it has 4 tunnels"),
            (SAMPLE.xml().replace("</ike>", ""), "XML is broken"),
            (SAMPLE.json()[:-1], "JSON is broken"),
            (text.replace(key, "REDACTED"), "tunnel 2 has no valid pre-sh"),
            (text.replace(key, "*" * 20), "Secrets Manager"),
            (text.replace("64512", "7224", 1), "one 'virtual private gat"),
            (text.replace("ASN", "AS"), "one 'customer gateway asn'"),
            (text.replace("Hold Time", "Timer"), "BGP is not whole"),
        ):
            self.assertRaisesRegex(ValueError, words, aws_file.parse, changed)

    def test_keys_can_come_from_elsewhere(self):
        text = SAMPLE.text().replace("first.made_up.Key1", "REDACTED")
        tunnels = aws_file.parse(text, with_keys=False).tunnels
        self.assertEqual([None, None], [each.get("psk") for each in tunnels])
