"""Boot a private cloud and join two of its sites with an IPsec tunnel.

Everything runs in namespaces: the host's services and network stay as they
are. The first run installs the cloud's software into a cache.
"""

import argparse
import os
import sys
from typing import NoReturn

from tools.commands import exits
from tools.commands import routed_tour
from tools.commands import tour
from tools.lab import cli
from tools.lab import cloud
from tools.lab import keystone
from tools.lab import lab
from tools.lab import machine
from tools.lab import nodes
from tools.lab import sandbox
from tools.lab import spec
from tools.lab import upstream
from tools.lab import venvs

_KEEP_HOURS = 2
_HAS_KEYSTONE = "has-keystone"
_KEPT_ADVICE = """
The cloud stays up for {hours} hours. Its logs are in {folder}. As root:
  tools/demo openstack vpn ipsec site connection list
  tools/demo enter chassis1      # a shell; also chassis2, controller, switch
  tools/demo stop"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/demo", description=__doc__)
    parser.add_argument(
        "--profile",
        choices=("ovn", "l3"),
        default="ovn",
        help="ML2/OVN (the default), or ML2/OVS with L3 agents",
    )
    parser.add_argument(
        "--routed",
        action="store_true",
        help="let the sites learn each other's subnets by BGP",
    )
    parser.add_argument(
        "--keep",
        action="store_true",
        help=f"leave the cloud up for {_KEEP_HOURS} hours",
    )
    parser.add_argument(
        "--keystone",
        action="store_true",
        help="like --keep, and put Keystone in front of the API",
    )
    parser.add_argument(
        "--vpnaas",
        metavar="REQUIREMENT",
        help="run this pip requirement in place of the checkout",
    )
    parser.add_argument(
        "--client",
        metavar="WHEEL_OR_URL",
        help="install client/ from this wheel or git+file URL",
    )
    kept = parser.add_subparsers(
        dest="action", title="commands for a cloud that was kept"
    )
    kept.add_parser("openstack", help="run the CLI with these arguments")
    enter = kept.add_parser("enter", help="run a shell or a command on a node")
    enter.add_argument("node")
    enter.add_argument("command", nargs=argparse.REMAINDER)
    kept.add_parser("stop", help="stop it")
    return parser


def _demonstrate(
    profile: spec.Profile,
    requirement: str | None,
    client: venvs.Venv,
    keep: bool,
    with_keystone: bool,
    steps: tour.Steps,
) -> None:
    venv = upstream.venv(requirement) if requirement else venvs.OURS
    cloud.install(venv, client, *[keystone.VENV] * with_keystone)
    with lab.Lab() as owner:
        description = spec.Spec(profile, server=venv, agents=venv)
        shown = cloud.Cloud(owner, description)
        tour.run(shown, client, steps)
        if with_keystone:
            keystone.add_to(shown)
            (owner.folder / _HAS_KEYSTONE).touch()
        if keep or with_keystone:
            owner.keep(_KEEP_HOURS * 3600)
            print(_KEPT_ADVICE.format(hours=_KEEP_HOURS, folder=owner.folder))
            return
    print("\nThe cloud is gone. Add --keep to look around in it.")


def _enter(node: str, *command: str) -> NoReturn:
    folder = lab.kept_folder()
    if not folder:
        sys.exit("No cloud is up. Start one with: tools/demo --keep")
    running = nodes.running_in(folder)
    if node not in running:
        sys.exit(f"No such node. There are: {', '.join(sorted(running))}")
    terminal = {"TERM": os.environ.get("TERM", "dumb")}
    argv = [*running[node], *command]
    os.execvpe(argv[0], argv, sandbox.ENVIRONMENT | terminal)


def main(arguments: list[str]) -> None:
    # What follows "openstack" is not ours to parse, --help included.
    for_client = arguments[:1] == ["openstack"]
    asked = _parser().parse_args(arguments[:1] if for_client else arguments)
    machine.check()
    if for_client:
        program = venvs.CLIENT.program("openstack")
        folder = lab.kept_folder()
        has_keystone = folder and (folder / _HAS_KEYSTONE).exists()
        login = keystone.CREDENTIALS if has_keystone else cli.CREDENTIALS
        _enter("controller", *login, program, *arguments[1:])
    elif asked.action == "enter":
        _enter(asked.node, *(asked.command or ["bash"]))
    elif asked.action == "stop":
        print("Stopped." if lab.stop_kept() else "No cloud is up.")
    else:
        client = venvs.client(asked.client) if asked.client else venvs.CLIENT
        _demonstrate(
            *(asked.profile, asked.vpnaas, client, asked.keep, asked.keystone),
            routed_tour.run if asked.routed else tour.policy_based,
        )


if __name__ == "__main__":
    with exits.without_traceback():
        main(sys.argv[1:])
