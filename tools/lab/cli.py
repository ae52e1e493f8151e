"""The real `openstack` command, pointed at a cloud as its administrator."""

import json
import shlex
import subprocess
from typing import Any
from typing import Self

from tools.lab import errors
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import venvs

# A prefix for a command on any node that has the management network.
CREDENTIALS = ("env", "OS_AUTH_TYPE=none", f"OS_ENDPOINT={neutron.API_URL}")
_ON_TERMINAL = "import pty, sys; pty.spawn(sys.argv[1:])"


def converse(node: nodes.Node, command: str, answers: dict[str, str]) -> str:
    """Run it on a terminal, answer each prompt, and return the screen."""
    python, program = map(venvs.CLIENT.program, ("python", "openstack"))
    argv = ("timeout", "60", python, "-c", _ON_TERMINAL, program)
    screen = ""
    with node.spawn(*CREDENTIALS, *argv, *shlex.split(command)) as process:
        assert process.stdout
        for prompt, answer in answers.items():
            while not screen.endswith(prompt):
                if not (letter := process.stdout.read(1)):
                    raise errors.CommandFailed(f"No {prompt!r} in {screen!r}")
                screen += letter
            print(answer, file=process.stdin, flush=True)
        return screen + process.stdout.read()


class Session:
    """Many commands for the start-up time of one. Use it in a `with` block."""

    def __init__(
        self, node: nodes.Node, venv: venvs.Venv = venvs.CLIENT
    ) -> None:
        self._process = node.spawn(
            *CREDENTIALS,
            *(venv.program("python"), "-P"),
            f"{venvs.SOURCE}/tools/lab/guest/cli.py",
        )

    def run(
        self, command: str, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run what would follow "openstack" in a shell."""
        arguments = shlex.split(command.replace("\\\n", ""))
        assert self._process.stdout
        print(json.dumps(arguments), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            raise errors.LabError("The openstack process has ended")
        result = subprocess.CompletedProcess(arguments, *json.loads(reply))
        if check and result.returncode:
            raise errors.CommandFailed(
                f"openstack {command} failed: {result.stderr.strip()}"
            )
        return result

    def json(self, command: str) -> Any:
        return json.loads(self.run(f"{command} --format json").stdout)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
