"""MariaDB, and the Neutron programs that work on its schema."""

from pathlib import Path
import re
import subprocess

from tools.lab import cache
from tools.lab import manual
from tools.lab import nodes
from tools.lab import options
from tools.lab import services
from tools.lab import venvs

COPIES = "LIKE '00000000-%'"
COPY_ID = "CONCAT('00000000-0000-4000-8000-', LPAD(seq, 12, '0'))"
_SOCKET = f"{nodes.SHARED}/mariadb.sock"
_CLIENT = ("--no-defaults", f"--socket={_SOCKET}")
_SERVER = (
    *("mariadbd", *_CLIENT, "--user=root", "--datadir=/var/lib/mysql"),
    *("--skip-networking", "--skip-grant-tables", "--max-connections=500"),
    *("--sql-mode=TRADITIONAL", "--character-set-server=utf8mb3"),
    "--innodb-flush-log-at-trx-commit=2",
)
_ESCAPES = {"0": "\0", "n": "\n", "t": "\t", "\\": "\\"}

Row = dict[str, str | None]


class MariaDB(services.Service):
    """A server in strict mode, with its data in memory."""

    def __init__(self, node: nodes.Node, *arguments: str) -> None:
        argv = (*_SERVER, *arguments)
        super().__init__(node, "mariadb", argv, ready=self._answers)
        # For a driver in this process; the user is root, with no password.
        self.socket = node.folder / Path(_SOCKET).name

    def create(
        self, name: str = "neutron", charset: str = "utf8mb3"
    ) -> "Database":
        """Make an empty database, in place of any of that name."""
        self.node.run(
            "mariadb",
            *_CLIENT,
            input=f"DROP DATABASE IF EXISTS `{name}`;"
            f"CREATE DATABASE `{name}` CHARACTER SET {charset}",
        )
        return Database(self, name)

    def _answers(self) -> bool:
        ping = self.node.run("mariadb-admin", *_CLIENT, "ping", check=False)
        return ping.returncode == 0


class Database:
    def __init__(self, server: MariaDB, name: str) -> None:
        self.server = server
        self.name = name
        # As a program on the server's node reaches it.
        self.url = (
            f"mysql+pymysql://root@localhost/{name}?unix_socket={_SOCKET}"
        )

    def sql(self, statements: str) -> list[Row]:
        """Run statements, of which one at most may return rows."""
        result = self.server.node.run(
            *("mariadb", *_CLIENT, "--batch", self.name),
            "--default-character-set=utf8mb4",
            input=statements,
        )
        return parse_rows(result.stdout)

    def copy_rows(
        self, table: str, key: str, value: str, count: int, *linked: str
    ) -> None:
        """Copy the rows with this key, under the ids that COPIES matches.

        The linked columns get the same id, and so refer to other copies.
        """
        columns = [row["Field"] for row in self.sql(f"DESCRIBE {table}")]
        values = [
            COPY_ID if name in (key, *linked) else f"`{name}`"
            for name in columns
        ]
        self.sql(
            f"INSERT IGNORE INTO {table} SELECT {', '.join(values)}"
            f" FROM {table}, seq_1_to_{count} WHERE {key} = '{value}'"
        )

    def dump(self, *arguments: str) -> str:
        """The output of mariadb-dump, which `sql` can load."""
        argv = ("mariadb-dump", *_CLIENT, self.name, *arguments)
        return self.server.node.run(*argv).stdout

    def load_neutron_schema(self, venv: venvs.Venv = venvs.OURS) -> None:
        """Create Neutron's own tables, with no VPNaaS migration applied."""

        def build(out: Path) -> None:
            blank = self.server.create("neutron_schema")
            upgrade = ("--subproject", "neutron", "upgrade", "heads")
            blank.manage(*upgrade, venv=venv)
            (out / "schema.sql").write_text(blank.dump())
            blank.sql(f"DROP DATABASE {blank.name}")

        release = next(venv.install().glob("lib/*/*/neutron-[0-9]*-info"))
        folder = cache.entry("schema", [release.name, _SERVER], build)
        self.sql((folder / "schema.sql").read_text())

    def manage(
        self,
        *arguments: str,
        venv: venvs.Venv = venvs.OURS,
        extra: options.Options | None = None,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run neutron-db-manage."""
        return self._run(venv, "neutron-db-manage", arguments, extra, check)

    def upgrade_check(self, extra: options.Options) -> str:
        """Give the JSON of `neutron-status`, whatever its verdict."""
        (check,) = manual.arguments("upgrade-check", "neutron-status")
        argv = (*check, "--json")
        result = self._run(venvs.OURS, "neutron-status", argv, extra, False)
        return result.stdout

    def _run(
        self,
        venv: venvs.Venv,
        program: str,
        arguments: tuple[str, ...],
        extra: options.Options | None,
        check: bool,
    ) -> subprocess.CompletedProcess[str]:
        path = f"/etc/neutron/database-{self.name}.conf"
        layers = ({"database": {"connection": self.url}}, extra or {})
        self.server.node.write(path, options.render(options.merge(*layers)))
        return self.server.node.run(
            *(venv.program(program), "--config-file", path, *arguments),
            check=check,
            timeout=600,
        )


def parse_rows(output: str) -> list[Row]:
    """Read the client's batch format, in which NULL and 'NULL' are alike."""
    lines = [line.split("\t") for line in output.split("\n")[:-1]]
    return [
        dict(zip(lines[0], map(_parse_value, line), strict=True))
        for line in lines[1:]
    ]


def _parse_value(text: str) -> str | None:
    if text == "NULL":
        return None
    return re.sub(r"\\(.)", lambda match: _ESCAPES[match[1]], text)
