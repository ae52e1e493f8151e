"""The revision ids that databases in the field hold, and their order."""

import ast
from pathlib import Path
import subprocess
import sys
import unittest

from alembic import script

from neutron_vpnaas.db import migration

# Later revisions go after these. None of these may ever move.
TRUNK = ["start_neutron_vpnaas", "3ea02b2a773e", "kilo"]
BRANCHES = {
    "expand": """
        30018084ed99 24f28869838b 41b509d10b5e 28ee739a7e4b fe637dc3f042
        52783a36bd67 38893903cbde 95601446dbcc 5f884db48ba9 3b739d6906cf
        22e0145ac80b b18aab30fddc 842256a43ce2 7c1e5a90d4b3 b52d08c6e1f7
        e83a61f4c09d 4d9b7f20ac65 a3f1c86d52e0 7c2e95b1d4a8 5e8b3d17c9a2
        9a4c6f02e7b1 d17f4b8a3c56 6b0e3d94f7a2 c58a1f7e3b90
    """,
    "contract": """
        56893333aa52 333dfd6afaa2 2c82e782d734 2cb4ee992b41 b6a2519ab7dc
        e50641731f1a
    """,
}
STABLE_IMPORTS = {
    "alembic",
    "neutron_vpnaas.db.migration",
    "sqlalchemy",
    "sqlalchemy.dialects",
    "typing",
}


class MigrationGraphTest(unittest.TestCase):
    def setUp(self):
        folder = Path(migration.__file__).with_name("alembic_migrations")
        self.graph = script.ScriptDirectory(folder)

    def history(self, branch):
        revisions = [self.graph.get_revision(f"{branch}@head")]
        while parent := revisions[0].down_revision:
            revisions.insert(0, self.graph.get_revision(parent))
        return [each.revision for each in revisions]

    def test_released_ids_keep_their_order(self):
        for branch, ids in BRANCHES.items():
            released = TRUNK + ids.split()
            self.assertEqual(released, self.history(branch)[: len(released)])

    def test_no_upgrade_needs_the_servers_stopped(self):
        self.assertEqual("e50641731f1a", self.history("contract")[-1])
        # Otherwise Alembic would drop that id from the version table.
        for revision in self.history("expand"):
            self.assertFalse(self.graph.get_revision(revision).dependencies)

    def test_scripts_import_nothing_that_changes_with_the_models(self):
        imported = set()
        for revision in self.graph.walk_revisions():
            for node in ast.walk(ast.parse(Path(revision.path).read_text())):
                if isinstance(node, ast.ImportFrom):
                    imported.add(node.module)
                elif isinstance(node, ast.Import):
                    imported.update(alias.name for alias in node.names)
        self.assertEqual(STABLE_IMPORTS, imported)

    def test_neutron_accepts_the_graph(self):
        result = subprocess.run(
            [
                Path(sys.executable).with_name("neutron-db-manage"),
                *("--config-file", "/dev/null"),
                *("--subproject", "neutron-vpnaas", "check_migration"),
            ],
            capture_output=True,
            text=True,
        )
        self.assertEqual(0, result.returncode, result.stdout + result.stderr)
        self.assertIn("kilo (branchpoint)", result.stdout)
        self.assertNotIn("HEAD files", result.stdout + result.stderr)
