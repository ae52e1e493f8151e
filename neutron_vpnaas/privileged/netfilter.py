"""Our iptables chains, in the namespace of the calling thread.

They are entered at the end of the mangle table's built-in chains, where
Neutron's iptables manager neither removes them nor has to count past them.
"""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _filter_chains
from neutron_vpnaas.privileged import namespaces

_CHAIN = _filter_chains.CHAIN
_PROGRAMS = {4: "iptables", 6: "ip6tables"}
# A host without the table, or without the program, has no rules to remove.
_ABSENT = ("does not exist", "No such file", "not supported")

_Chains = Mapping[str, Sequence[str]]


def set_own(
    ip_version: int,
    wanted: Sequence[str],
    more_chains: Mapping[str, Sequence[str]] | None = None,
) -> set[str]:
    """Replace the leak filter's rules. Return those that are new."""
    chains = {_CHAIN: wanted, **(more_chains or {})} if wanted else {}
    return set_chains(ip_version, "FORWARD", _CHAIN, chains)


def set_chains(
    ip_version: int, hook: str, first: str, chains: Mapping[str, Sequence[str]]
) -> set[str]:
    """Replace a set of chains atomically. Return the rules that are new.

    The built-in chain `hook` jumps to `first`, whose name and a hyphen begin
    the names of the others. A rule must be spelt as iptables lists it, or it
    is written each time.
    """
    return set_hooks(ip_version, [(hook, first, chains)])


def set_hooks(
    ip_version: int, hooks: Sequence[tuple[str, str, _Chains]]
) -> set[str]:
    """Do as set_chains does for each, with one listing and one write."""
    program = _PROGRAMS[ip_version]
    try:
        listing = namespaces.run(program, "--wait", "-t", "mangle", "-S")
    except privileged.Error as error:
        is_wanted = any(chains for _, _, chains in hooks)
        if is_wanted or not any(words in str(error) for words in _ABSENT):
            raise
        return set()
    lines = listing.splitlines()
    script: list[str] = []
    new: set[str] = set()
    for hook, first, chains in hooks:
        jump, wanted = f"{hook} -j {first}", bool(chains)
        present, is_hooked = _our_chains(lines, first), f"-A {jump}" in lines
        if is_hooked == wanted and present == {
            name: list(rules) for name, rules in chains.items()
        }:
            continue
        # Declaring a chain empties it.
        script += [f":{name} - [0:0]" for name in {**present, **chains}]
        script += [f"-A {n} {rule}" for n in chains for rule in chains[n]]
        if wanted != is_hooked:
            script.append(f"{'-A' if wanted else '-D'} {jump}")
        script += [f"-X {name}" for name in present if name not in chains]
        in_force = present if is_hooked else {}
        for name, rules in chains.items():
            new.update(set(rules).difference(in_force.get(name, ())))
    if script:
        namespaces.run(
            *(f"{program}-restore", "--wait", "--noflush"),
            lines=["*mangle", *script, "COMMIT"],
        )
    return new


def _our_chains(lines: Iterable[str], first: str) -> dict[str, list[str]]:
    chains: dict[str, list[str]] = {}
    for line in lines:
        command, _, rest = line.partition(" ")
        name, _, rule = rest.partition(" ")
        if name.partition("-")[0] == first:
            rules = chains.setdefault(name, [])
            if command == "-A":
                rules.append(rule)
    return chains
