"""The life of one router's charon process."""

import grp
import importlib.resources
import logging
import os
import time

import jinja2

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import charon
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces

LOG = logging.getLogger(__name__)

# All that the API's algorithms need. Some other plugins run scripts.
_CRYPTO_PLUGINS = "random nonce openssl kdf hmac xcbc cmac ctr ccm gcm"
_START_TIMEOUT = 10.0
# A daemon that dies younger than this is restarted ever more slowly.
_STEADY_AFTER = 30.0


def render_settings(userspace_esp: bool, detailed_logging: bool) -> bytes:
    source = importlib.resources.files(__package__) / "templates"
    template = jinja2.Template(
        (source / "charon.conf.j2").read_text(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    text: str = template.render(
        plugins=_CRYPTO_PLUGINS,
        # It lets an agent without privileges use the socket.
        group=grp.getgrgid(os.getegid()).gr_name,
        userspace_esp=userspace_esp,
        detailed_logging=detailed_logging,
    )
    return text.encode()


class CharonProcess:
    def __init__(self, folder: statedir.RouterFolder) -> None:
        self.folder = folder
        self.socket = folder.run / "charon.vici"
        self._settings = folder.run / ipsec.CHARON_SETTINGS
        self._log = folder.log / ipsec.CHARON_LOG
        self._restarts = backoff.Backoff(first=0.25, cap=30)
        self._started_at = self._next_start = float("-inf")

    def connect(self) -> charon.Charon | None:
        try:
            return charon.Charon(self.socket)
        except (FileNotFoundError, ConnectionRefusedError, PermissionError):
            return None

    def is_current(self, namespace: str, settings: bytes) -> bool:
        """Whether the last start was in this namespace, with these."""
        return statedir.read(self._settings) == _stamp(namespace, settings)

    def restart(self, namespace: str, settings: bytes) -> charon.Charon:
        now = time.monotonic()
        if now < self._next_start:
            raise protocols.Failure(f"charon keeps dying; see {self._log}")
        if now - self._started_at > _STEADY_AFTER:
            self._restarts.reset()
        self._started_at = now
        self._next_start = now + self._restarts.next_delay()
        self.folder.create()
        self.stop()
        statedir.write(self._settings, _stamp(namespace, settings))
        statedir.write(self._log, b"")
        try:
            ipsec.start_charon(str(self.folder.path), namespace)
        except privileged.Error as error:
            raise protocols.Failure(f"cannot start charon: {error}") from None
        session = self._await_socket()
        LOG.info("Router %s: started charon", self.folder.path.name)
        return session

    def stop(self) -> None:
        ipsec.stop_daemon(str(self.folder.path))

    def _await_socket(self) -> charon.Charon:
        deadline = time.monotonic() + _START_TIMEOUT
        while time.monotonic() < deadline:
            if session := self.connect():
                return session
            time.sleep(0.01)
        last_words = statedir.read(self._log).decode(errors="replace")
        raise protocols.Failure(
            "charon opened no VICI socket. Are its plugins installed "
            "(on Debian: strongswan-swanctl, libstrongswan-standard-plugins, "
            "libstrongswan-extra-plugins, libcharon-extra-plugins)? "
            f"It said: {last_words.splitlines()[-5:]}"
        )


def _stamp(namespace: str, settings: bytes) -> bytes:
    # A namespace that was deleted and made anew has another inode, and a
    # daemon left in the old one reaches nobody.
    inode = namespaces.path(namespace).stat().st_ino
    return settings + f"# For {namespace}, inode {inode}.\n".encode()
