"""Runs `openstack` once for each line of input, but imports it only once.

Each line is a JSON list of arguments, and is answered by a JSON list of the
exit status, the output and the error output.
"""

import importlib
import json
import os
import sys
import tempfile

_SLOW_IMPORTS = (
    "openstack.connection",
    "openstack.network.v2._proxy",
    "openstackclient.network.client",
    "openstackclient.network.common",
)


def main() -> None:
    shell = importlib.import_module("openstackclient.shell")
    for name in _SLOW_IMPORTS:
        importlib.import_module(name)
    for line in sys.stdin:
        with (
            tempfile.TemporaryFile("w+") as output,
            tempfile.TemporaryFile("w+") as errors,
        ):
            if os.fork() == 0:
                os.dup2(output.fileno(), sys.stdout.fileno())
                os.dup2(errors.fileno(), sys.stderr.fileno())
                sys.exit(shell.main(json.loads(line)))
            status = os.waitstatus_to_exitcode(os.wait()[1])
            output.seek(0)
            errors.seek(0)
            reply = [status, output.read(), errors.read()]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
