"""What root will and will not do in a folder, and the netns wrapper."""

import contextlib
import errno
import io
import os
import pathlib
import shutil
import sys
import tempfile
import unittest
from unittest import mock
import uuid

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan.stroke import wrapper
from neutron_vpnaas.cmd import netns_wrapper
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import pluto
from neutron_vpnaas.privileged import programs
from neutron_vpnaas.privileged import xfrm


class ScratchTestCase(unittest.TestCase):
    def setUp(self):
        scratch = self.enterContext(tempfile.TemporaryDirectory())
        self.scratch = pathlib.Path(scratch)
        self.patch(privileged.context, client_mode=False)

    def patch(self, owner, **values):
        self.enterContext(mock.patch.multiple(owner, **values))

    def program(self, name, script):
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o700)
        return str(path)


class FolderTest(ScratchTestCase):
    def setUp(self):
        super().setUp()
        self.patch(namespaces, inside=lambda namespace, work: work())
        self.patch(xfrm, flush_daemon_state=lambda: None)
        self.patch(namespaces, ENVIRONMENT={"PATH": str(self.scratch)})
        self.patch(programs, _CHARONS=(self.program("charon", ""),))
        self.program("setsid", 'echo "$NEUTRON_VPNAAS_FOLDER $*"')
        self.own = statedir.RouterFolder(self.scratch / "a", str(uuid.uuid4()))
        self.own.create()
        self.other = self.scratch / "b" / str(uuid.uuid4())
        (self.other / "log").mkdir(parents=True)

    def test_folder_outside_the_base_is_left_alone(self):
        link = self.own.path.with_name(str(uuid.uuid4()))
        link.symlink_to(self.other)
        for folder in map(str, (self.other, link)):
            for call, *arguments in (
                (ipsec.remove_folder, folder),
                (ipsec.remove_folder, f"{folder}/log"),
                (ipsec.start_charon, folder, "qvpn-a"),
                (pluto.start, folder, "qvpn-a"),
            ):
                with self.assertRaisesRegex(
                    privileged.Error, "config_base_dir"
                ):
                    call(*arguments)
        self.assertEqual([self.other / "log"], list(self.other.rglob("*")))

    def test_only_a_routers_own_parts_are_removed(self):
        (self.other / "strongswan.d").mkdir()
        self.own.etc.rmdir()
        self.own.etc.symlink_to(self.other)
        for folder in (self.own.etc / "strongswan.d", self.own.path.parent):
            with self.assertRaises(privileged.Error):
                ipsec.remove_folder(str(folder))
            self.assertTrue(folder.exists())

    def test_root_removes_a_folder_that_an_earlier_agent_left(self):
        errors, rmtree = [PermissionError()], shutil.rmtree

        def fails_once(path):
            if errors:
                raise errors.pop()
            rmtree(path)

        with mock.patch.object(shutil, "rmtree", fails_once):
            statedir.RouterFolder(self.other.parent, self.other.name).remove()
        self.assertFalse(self.other.exists())

    def test_charon_is_started_with_its_folders_mark(self):
        ipsec.start_charon(str(self.own.path), "qvpn-a")
        words = (self.own.path / "log/charon.log").read_text().split()
        self.assertEqual(str(self.own.path), words[0])
        self.assertIn(str(self.own.run), words)
        self.assertEqual(programs.charon(), words[-1])
        alias = self.own.run / "charon.log"
        self.assertTrue(alias.samefile(self.own.path / "log/charon.log"))

    def test_name_that_whack_could_take_for_an_option_is_refused(self):
        with self.assertRaisesRegex(privileged.Error, "no connection's name"):
            pluto.delete(str(self.own.path), "--shutdown")

    def test_programs_are_found_only_where_they_are_installed(self):
        self.program("plugins/libstrongswan-vici.so", "")
        self.patch(programs, _PLUGIN_FOLDERS=(str(self.scratch),))
        self.assertTrue(programs.has_charon_plugin("vici"))
        self.assertFalse(programs.has_charon_plugin("stroke"))
        self.assertEqual(f"{self.scratch}/setsid", programs.command("setsid"))
        self.assertIsNone(programs.command("certutil"))


class RootHelperTest(ScratchTestCase):
    def run_with(self, script):
        helper = f"{self.program('rootwrap', script)} /etc/rootwrap.conf"
        mounts = {"/etc": self.scratch}
        return wrapper.run(helper, "qvpn-a", mounts, "ipsec", "status")

    def test_report_of_the_command_is_returned(self):
        report = self.run_with(
            "echo \"Command: ['ipsec', 'status'] Exit code: 0 $*\""
        )
        self.assertRegex(
            report,
            f"^0 .* ip netns exec qvpn-a .* --mount_paths=/etc:{self.scratch} "
            "--cmd=ipsec,status --rootwrap_config=/etc/rootwrap.conf",
        )

    def test_refusal_names_the_filters(self):
        with self.assertRaisesRegex(
            protocols.Failure, "filters: Unauthorized"
        ):
            self.run_with("echo Unauthorized >&2")


class NetnsWrapperTest(ScratchTestCase):
    def setUp(self):
        super().setUp()
        self.program("bin/mount", 'echo "$*"; exit $MOUNT_FAILS')
        self.program("bin/ipsec", 'echo "ran $*"; exit 3')
        self.program("rules/a", "[Filters]\nipsec: CommandFilter, ipsec, root")
        self.config = self.program(
            "rootwrap.conf",
            f"[DEFAULT]\nfilters_path={self.scratch}/rules\n"
            f"exec_dirs={self.scratch}/bin",
        )
        path = {"PATH": f"{self.scratch}/bin"}
        self.enterContext(mock.patch.dict(os.environ, path))
        self.patch(os.path, samefile=lambda one, other: False)

    def main(self, command="ipsec,status", over="bin"):
        argv = ["", "", f"--cmd={command}", f"--rootwrap_config={self.config}"]
        argv.append(
            f"--mount_paths={self.scratch / over}:{self.scratch}/rules"
        )
        output = io.StringIO()
        with (
            mock.patch.object(sys, "argv", argv),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            return netns_wrapper.main(), output.getvalue()

    def assert_refused(self, code, words, **arguments):
        found, output = self.main(**arguments)
        self.assertEqual(code, found)
        self.assertIn(words, output)
        self.assertNotIn("ran status", output)

    def test_allowed_command_runs_after_the_mounts(self):
        code, output = self.main()
        self.assertEqual(3, code)
        self.assertRegex(
            output, r"(?s)--bind -- \S+/rules \S+/bin.*3 Stdout: ran status"
        )

    def test_command_does_not_run_unless_all_is_in_place(self):
        self.assert_refused(1, "No rootwrap filter", command="true")
        self.assert_refused(errno.EINVAL, "are required", command="")
        self.assert_refused(errno.EINVAL, "two folders", over="missing")
        os.environ["MOUNT_FAILS"] = "1"
        self.assert_refused(errno.EINVAL, "cannot mount")
        self.patch(os.path, samefile=lambda one, other: True)
        self.assert_refused(errno.EINVAL, "ip netns exec")
