"""Our chain for forwarded packets, in the namespace of the calling thread.

It hangs at the end of the mangle table's FORWARD chain, where Neutron's
iptables manager neither removes it nor has to count past it.
"""

from collections.abc import Sequence

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import namespaces

_CHAIN = "vpnaas"
_JUMP = f"FORWARD -j {_CHAIN}"
_PROGRAMS = {4: "iptables", 6: "ip6tables"}


def set_own(ip_version: int, wanted: Sequence[str]) -> set[str]:
    """Replace the chain's rules at a stroke. Return the new ones.

    A rule must be spelt as iptables lists it, or it is taken for another.
    """
    program = _PROGRAMS[ip_version]
    try:
        listing = namespaces.run(program, "--wait", "-t", "mangle", "-S")
    except privileged.Error:
        if wanted:
            raise
        # A host without the table has no rules in it.
        return set()
    lines = listing.splitlines()
    start = f"-A {_CHAIN} "
    present = [line[len(start) :] for line in lines if line.startswith(start)]
    is_hooked = f"-A {_JUMP}" in lines
    if present == list(wanted) and is_hooked == bool(wanted):
        return set()
    # Declaring a chain empties it.
    script = [f":{_CHAIN} - [0:0]", *(start + rule for rule in wanted)]
    if bool(wanted) != is_hooked:
        script.append(f"{'-A' if wanted else '-D'} {_JUMP}")
    if not wanted:
        script.append(f"-X {_CHAIN}")
    namespaces.run(
        *(f"{program}-restore", "--wait", "--noflush"),
        lines=["*mangle", *script, "COMMIT"],
    )
    return set(wanted) - set(present)
