"""Running Libreswan's daemon, whose socket only root may use."""

from collections.abc import Sequence
import contextlib
import pathlib
import re
import shutil
import threading

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import programs

# Within a router's folder.
SETTINGS = "etc/ipsec.conf"
SECRETS = "etc/ipsec.secrets"
CONNS = "etc/ipsec.d"
IMPORTS = "etc/imports"
LOG = "log/pluto.log"
_NSS = "var/nss"
# pluto needs a folder of root's, as it drops the right to write to others'.
# It reaches the folder through /run, since a socket's path must be short.
_RUN = "var/run/pluto"
_SOCKET = "pluto.ctl"
# This file marks a database that is no longer empty.
_IN_USE = f"{_NSS}/in-use"

_INITIATE_PATIENCE = 0.1
_NAME = re.compile(r"\w[\w/-]*", re.ASCII)


@privileged.context.entrypoint
def start(folder: str, namespace: str) -> None:
    home = ipsec.in_base_dir(folder)
    if (home / _IN_USE).exists():
        shutil.rmtree(home / _NSS)
    for part in (_NSS, _RUN):
        (home / part).mkdir(mode=0o700, exist_ok=True)
    (home / _RUN / "pluto.pid").unlink(missing_ok=True)
    if not (home / _NSS / "key4.db").exists():
        namespaces.run(
            "certutil", "-N", "-d", f"sql:{home / _NSS}", "--empty-password"
        )
    ipsec.launch(
        home,
        namespace,
        home / LOG,
        [
            *(_program("pluto"), "--config", str(home / SETTINGS)),
            *("--nofork", "--stderrlog", "--no-dnssec", "--nhelpers", "0"),
            *("--rundir", "/run/pluto", "--nssdir", str(home / _NSS)),
            *("--ipsecdir", str(home / CONNS)),
            *("--secretsfile", str(home / SECRETS)),
        ],
    )


@privileged.context.entrypoint
def import_certificates(folder: str) -> list[str]:
    """Put the files of IMPORTS into pluto's database, and have it look.

    A file's stem is its nickname. An empty PKCS#12 file deletes that key.
    Return the errors that only keep a certificate's own connections down.
    """
    home, errors = ipsec.in_base_dir(folder), []
    (home / _IN_USE).touch()
    # The CRLs come first, so that nobody gets in before they are there.
    for kind in ("crl", "root", "ca", "p12"):
        for file in (home / IMPORTS).glob(f"*.{kind}"):
            try:
                _import(f"sql:{home / _NSS}", file, kind)
            except privileged.Error as error:
                # Another connection may have brought a later CRL.
                if kind == "crl" and "SEC_ERROR_OLD_CRL" not in str(error):
                    raise
                errors.append(str(error))
    _control(folder, "whack", "--rereadsecrets")
    _control(folder, "whack", "--rereadcerts")
    return errors


def _import(database: str, file: pathlib.Path, kind: str) -> None:
    name, source = ("-n", _checked(file.stem)), ("-i", str(file))

    def run(program: str, *arguments: str) -> None:
        namespaces.run(program, "-d", database, *arguments)

    if kind == "crl":
        # With -B, NSS leaves its checks to the time when the CRL is used.
        run("crlutil", "-I", "-B", *source)
    elif kind == "p12":
        # It fails if there is no earlier certificate.
        with contextlib.suppress(privileged.Error):
            run("certutil", "-F", *name)
        if file.stat().st_size:
            run("pk12util", *source, "-W", "")
    else:
        trust = "CT,," if kind == "root" else ",,"
        run("certutil", "-A", *name, "-t", trust, *source)


@privileged.context.entrypoint
def listen(folder: str) -> None:
    """Make pluto look for addresses again, and read the keys."""
    _control(folder, "whack", "--listen")


@privileged.context.entrypoint
def list_children(folder: str) -> str:
    return _control(folder, "whack", "--trafficstatus")


@privileged.context.entrypoint
def list_conns(folder: str) -> str:
    return _control(folder, "whack", "--status")


@privileged.context.entrypoint
def add(
    folder: str, namespace: str, file_stem: str, names: Sequence[str]
) -> None:
    file = ipsec.checked(folder) / CONNS / f"{_checked(file_stem)}.conf"
    arguments = ("--config", str(file), *map(_checked, names))
    # addconn itself looks %defaultroute up.
    namespaces.inside(
        namespace, lambda: _control(folder, "addconn", *arguments)
    )


@privileged.context.entrypoint
def delete(folder: str, name: str) -> None:
    _control(folder, "whack", "--name", _checked(name), "--delete")


@privileged.context.entrypoint
def terminate(folder: str, name: str) -> None:
    """Unlike `delete`, it spares the IKE SA, even if the peer is dead."""
    _control(folder, "whack", "--name", _checked(name), "--terminate")


@privileged.context.entrypoint
def initiate(folder: str, name: str) -> None:
    """Start a negotiation. Only pluto's status tells how it ends."""
    _begin(folder, name, "--initiate")


@privileged.context.entrypoint
def rekey(folder: str, name: str) -> None:
    """Start to rekey the conn's child SA."""
    # Release 5 has only the first of these options, and release 4 the second.
    _begin(folder, name, "--rekey-child", "--rekey-ipsec")


@privileged.context.entrypoint
def delete_state(folder: str, serial: int) -> None:
    # It fails only if the SA has gone by itself since it was listed.
    with contextlib.suppress(privileged.Error):
        _control(folder, "whack", "--deletestate", str(int(serial)))


def _begin(folder: str, name: str, *actions: str) -> None:
    """Try the actions in turn, until whack takes one."""
    arguments = ("--name", _checked(name))

    def ask() -> None:
        for action in actions:
            # It also fails when the conn is busy.
            with contextlib.suppress(privileged.Error):
                _control(folder, "whack", *arguments, action, "--asynchronous")
                return

    # If there is an IKE SA, release 4 keeps whack until the peer answers.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_INITIATE_PATIENCE)


def _control(folder: str, program: str, *arguments: str) -> str:
    return namespaces.run(
        *(_program(program), "--ctlsocket", _SOCKET, *arguments),
        folder=ipsec.checked(folder) / _RUN,
    )


def _program(name: str) -> str:
    if path := programs.libreswan(name):
        return path
    raise privileged.Error(f"Libreswan's {name} is not installed")


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise privileged.Error(f"{name!r} is no connection's name")
    return name
