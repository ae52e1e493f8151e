"""The configuration of a plain strongSwan far end. It only answers."""

KEY = "the lab's key"


def render(far, end, pairs=None, key=KEY, esp=None, cipher="aes256"):
    """`pairs` holds (its subnet, ours); each becomes a child: c0, c1, ..."""
    ike = f"{cipher}-sha256-modp2048"
    children = "".join(
        f"""
        c{number} {{
            local_ts = {local}
            remote_ts = {remote}
            esp_proposals = {esp or ike}
        }}"""
        for number, (local, remote) in enumerate(
            pairs or [(far.cidrs[0], end.cidrs[0])]
        )
    )
    return f"""
connections {{
  cloud {{
    version = 2
    remote_addrs = {end.address}
    proposals = {ike}
    local {{
        auth = psk
        id = {far.address}
    }}
    remote {{
        auth = psk
        id = {end.address}
    }}
    children {{{children}
    }}
  }}
}}
secrets {{
  ike-cloud {{
    secret = 0x{key.encode().hex()}
  }}
}}
"""
