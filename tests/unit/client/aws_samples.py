"""Made-up descriptions of an AWS VPN connection, in the layouts of AWS's."""

import dataclasses
import json

TUNNELS = (
    {
        "peer_address": "203.0.113.11",
        "local_inside_address": "169.254.40.2",
        "peer_inside_address": "169.254.40.1",
        "psk": "first.made_up.Key1",
    },
    {
        "peer_address": "203.0.113.12",
        "local_inside_address": "169.254.149.226",
        "peer_inside_address": "169.254.149.225",
        "psk": "second.made_up.Key2",
    },
)
BGP = {"local_asn": 65000, "peer_asn": 64512, "hold_time": 30}

_XML_END = """\
      <tunnel_outside_address>
        <ip_address>{outside}</ip_address>
      </tunnel_outside_address>
      <{inside_tag}>
        <ip_address>{inside}</ip_address>
        <network_cidr>30</network_cidr>
      </{inside_tag}>{bgp}"""
_XML_BGP = """
      <bgp>
        <asn>{}</asn>
        <hold_time>{}</hold_time>
      </bgp>"""
_XML_TUNNEL = """\
  <ipsec_tunnel>
    <customer_gateway>
{ours}
    </customer_gateway>
    <vpn_gateway>
{theirs}
    </vpn_gateway>
    <ike>
      <authentication_protocol>sha1</authentication_protocol>
      <encryption_protocol>aes-128-cbc</encryption_protocol>
      <lifetime>28800</lifetime>
      <pre_shared_key>{psk}</pre_shared_key>
    </ike>
    <ipsec>
      <protocol>esp</protocol>
      <lifetime>3600</lifetime>
    </ipsec>
  </ipsec_tunnel>
"""
_TEXT_HEAD = """\
Amazon Web Services
Virtual Private Cloud

This sample is made up.

Your VPN Connection ID\t\t         : vpn-0000000a
Your Virtual Private Gateway ID          :
Your Customer Gateway ID    \t\t : cgw-0000000b
"""
_TEXT_TUNNEL = """

IPSec Tunnel #{number}
========================================
#1: Internet Key Exchange Configuration

  - IKE version              : IKEv2
  - Authentication Method    : Pre-Shared Key
  - Pre-Shared Key           : {psk}
  - Authentication Algorithm : sha1
  - Lifetime                 : 28800 seconds

#2: IPSec Configuration

  - Authentication Algorithm : hmac-sha1-96
  - Lifetime                 : 3600 seconds

#3: Tunnel Interface Configuration

Outside IP Addresses:
  - Customer Gateway \t\t        : {address}
  - Virtual Private Gateway\t        : {peer_address}

Inside IP Addresses
  - Customer Gateway         \t\t: {local_inside_address}/30
  - Virtual Private Gateway             : {peer_inside_address}/30

  - Tunnel interface MTU     : 1436 bytes

"""
_TEXT_BGP = """\
#4: Border Gateway Protocol (BGP) Configuration:

BGP Configuration Options:
  - Customer Gateway ASN\t          : {local_asn}
  - Virtual Private  Gateway ASN          : {peer_asn}
  - Neighbor IP Address     \t\t  : {peer_inside_address}
  - Neighbor Hold Time       : {hold_time}
"""
_TEXT_STATIC = """\
#4: Static Routing Configuration:

  - Next hop       : {peer_inside_address}
"""


@dataclasses.dataclass(frozen=True)
class Sample:
    # That of the customer gateway.
    address: str = "198.51.100.7"
    tunnels: tuple = TUNNELS
    bgp: dict = dataclasses.field(default_factory=BGP.copy)

    def xml(self):
        tunnels = "".join(
            _XML_TUNNEL.format(
                ours=self._end(self.address, each, "local"),
                theirs=self._end(each["peer_address"], each, "peer"),
                psk=each["psk"],
            )
            for each in self.tunnels
        )
        return (
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            '<vpn_connection id="vpn-0000000a">\n'
            "  <vpn_connection_type>ipsec.1</vpn_connection_type>\n"
            f"{tunnels}</vpn_connection>\n"
        )

    def text(self):
        layout = _TEXT_TUNNEL + (_TEXT_BGP if self.bgp else _TEXT_STATIC)
        return _TEXT_HEAD + "".join(
            layout.format(number=n, address=self.address, **each, **self.bgp)
            for n, each in enumerate(self.tunnels, 1)
        )

    def json(self):
        connection = {"CustomerGatewayConfiguration": self.xml(), "Tags": []}
        return json.dumps({"VpnConnections": [connection]}, indent=4)

    def _end(self, outside, tunnel, side):
        inside, bgp = tunnel[f"{side}_inside_address"], ""
        if self.bgp:
            asn = self.bgp[f"{side}_asn"]
            bgp = _XML_BGP.format(asn, self.bgp["hold_time"])
        version = "_ipv6" if ":" in inside else ""
        return _XML_END.format(
            outside=outside,
            inside=inside,
            inside_tag=f"tunnel_inside{version}_address",
            bgp=bgp,
        )
