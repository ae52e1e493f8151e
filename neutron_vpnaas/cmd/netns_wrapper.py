"""Run an allowed command with some folders mounted over others.

It is meant to follow `ip netns exec`, which gives it mounts of its own.
"""

# Imports are few, since this program starts anew for each command.
import argparse
import configparser
import errno
import os
import subprocess
import sys

from oslo_rootwrap import wrapper

from neutron_vpnaas import constants

_NOT_ALLOWED = 1


class _Refusal(Exception):
    pass


def main() -> int:
    parser = argparse.ArgumentParser(constants.NETNS_WRAPPER, None, __doc__)
    parser.add_argument("--mount_paths", metavar="OVER:FROM[,...]")
    parser.add_argument("--cmd", metavar="ARG[,...]")
    parser.add_argument(
        "--rootwrap_config", default="/etc/neutron/rootwrap.conf"
    )
    # Callers pass an empty word in place of an option.
    options = parser.parse_args([word for word in sys.argv[1:] if word])
    try:
        if not (options.cmd and options.mount_paths):
            raise _Refusal("--cmd and --mount_paths are required")
        command = options.cmd.split(",")
        program = _allowed_program(command, options.rootwrap_config)
        if program is None:
            print(f"No rootwrap filter allows {command}", file=sys.stderr)
            return _NOT_ALLOWED
        _check_namespaces()
        for pair in options.mount_paths.split(","):
            _mount(pair)
        return _run(command, program)
    except (_Refusal, OSError, configparser.Error) as error:
        print(f"{constants.NETNS_WRAPPER}: {error}", file=sys.stderr)
        return errno.EINVAL


def _allowed_program(command: list[str], config_file: str) -> str | None:
    parser = configparser.RawConfigParser()
    with open(config_file) as file:
        parser.read_file(file)
    config = wrapper.RootwrapConfig(parser)
    filters = wrapper.load_filters(config.filters_path)
    try:
        match = wrapper.match_filter(filters, command, config.exec_dirs)
    except (wrapper.NoFilterMatched, wrapper.FilterMatchNotExecutable):
        return None
    return match.get_exec(config.exec_dirs)


def _check_namespaces() -> None:
    for kind in ("net", "mnt"):
        if os.path.samefile(f"/proc/1/ns/{kind}", f"/proc/self/ns/{kind}"):
            raise _Refusal("it must be started by `ip netns exec`")


def _mount(pair: str) -> None:
    over, _, source = pair.partition(":")
    # Carrying on would run the command on the host's own files.
    if not (os.path.isdir(over) and os.path.isdir(source)):
        raise _Refusal(f"{pair!r} does not name two folders")
    if _run(["mount", "--no-mtab", "--bind", "--", source, over]):
        raise _Refusal(f"cannot mount {source} over {over}")


def _run(command: list[str], program: str | None = None) -> int:
    result = subprocess.run(
        command,
        executable=program,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    print(
        f"Command: {command} Exit code: {result.returncode} "
        f"Stdout: {result.stdout} Stderr: {result.stderr}"
    )
    return result.returncode
