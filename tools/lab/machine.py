"""What the lab needs from this machine, and how it reaches its mirrors."""

from collections.abc import Iterable
from collections.abc import Mapping
import configparser
import os
from pathlib import Path
import shutil
import ssl
import subprocess

from tools.lab import errors
from tools.lab import waiting

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = {
    "mount": "mount",
    "nsenter": "util-linux",
    "pivot_root": "util-linux",
    "setpriv": "util-linux",
    "unshare": "util-linux",
}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


def check() -> None:
    """Raise MissingPrerequisite unless a lab can run here."""
    if os.geteuid() != 0:
        raise errors.MissingPrerequisite(
            "The lab makes network namespaces, so it must run as root."
        )
    for program, package in _PROGRAMS.items():
        require(program, package)
    if not Path("/dev/net/tun").exists():
        raise errors.MissingPrerequisite(
            "The lab needs /dev/net/tun: load the tun module."
        )
    trial = _run("unshare", "--net", "--mount", "--pid", "--fork", "true")
    if trial.returncode:
        raise errors.MissingPrerequisite(
            "The lab needs to make namespaces, which this machine or "
            f"container forbids ({trial.stderr.strip()})."
        )


def require(program: str, package: str) -> None:
    """Install a Debian package unless its program is there."""
    if not shutil.which(program, path=SYSTEM_PATH):
        install(package)


def install(package: str) -> None:
    if os.geteuid() == 0 and shutil.which("apt-get", path=SYSTEM_PATH):
        waiting.say(f"Installing {package} with apt")
        apt = ("apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300")
        _run(*apt, "update")
        result = _run(*apt, "install", "--no-install-recommends", package)
        if result.returncode == 0:
            return
    raise errors.MissingPrerequisite(
        f"Install the package {package}, then try again."
    )


def debian_mirror() -> str | None:
    """The Debian mirror that this machine's apt uses, if there is one."""
    listing = _ask_apt(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"
    )
    return next(filter(_is_remote, listing.split()), None)


def proxies() -> dict[str, str]:
    """The proxy variables of the environment."""
    return {
        name: value
        for name in _PROXY_VARIABLES
        if (value := os.environ.get(name) or os.environ.get(name.upper()))
    }


def apt_environment() -> dict[str, str]:
    """Variables that give apt and debootstrap this machine's apt proxy."""
    variables = proxies()
    for scheme in ("http", "https"):
        option = f"Acquire::{scheme}::Proxy"
        proxy = _ask_apt("apt-config", "dump", "--format", "%v%n", option)
        if _is_remote(proxy):
            variables[f"{scheme}_proxy"] = proxy.split()[0]
    return variables


def apt_expiry_setting() -> str:
    """This machine's line on whether apt takes an expired index, if any."""
    return _ask_apt("apt-config", "dump", "Acquire::Check-Valid-Until")


def pip_settings() -> dict[str, str]:
    """This machine's pip settings. It need not have pip itself."""
    home = Path.home()
    files = [
        Path("/etc/xdg/pip/pip.conf"),
        Path("/etc/pip.conf"),
        home / ".pip/pip.conf",
        Path(os.environ.get("XDG_CONFIG_HOME", home / ".config"))
        / "pip/pip.conf",
        Path(os.environ.get("PIP_CONFIG_FILE", os.devnull)),
    ]
    return read_pip_settings(files, os.environ)


def read_pip_settings(
    files: Iterable[Path], environment: Mapping[str, str]
) -> dict[str, str]:
    parser = configparser.RawConfigParser()
    parser.read(files, encoding="utf-8-sig")
    found = [
        item
        for section in ("global", "install")
        if parser.has_section(section)
        for item in parser.items(section)
    ]
    found += [
        (name.removeprefix("PIP_"), value)
        for name, value in environment.items()
        if name.startswith("PIP_")
    ]
    return {name.lower().replace("_", "-"): value for name, value in found}


def index_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Variables that send pip and uv where these pip settings point.

    Local folders are left out: a build cannot see them.
    """
    variables: dict[str, str] = {}
    for setting, names in {
        "index-url": ("PIP_INDEX_URL", "UV_INDEX_URL"),
        "extra-index-url": ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    }.items():
        if urls := list(filter(_is_remote, settings.get(setting, "").split())):
            variables |= dict.fromkeys(names, " ".join(urls))
    if hosts := " ".join(settings.get("trusted-host", "").split()):
        variables |= {"PIP_TRUSTED_HOST": hosts, "UV_INSECURE_HOST": hosts}
    if proxy := settings.get("proxy"):
        variables |= {"http_proxy": proxy, "https_proxy": proxy}
    return variables


def certificates() -> Path | None:
    """The bundle of authorities that this machine trusts."""
    candidates = (
        pip_settings().get("cert"),
        ssl.get_default_verify_paths().cafile,
        "/etc/ssl/certs/ca-certificates.crt",
    )
    return next((Path(c) for c in candidates if c and Path(c).is_file()), None)


def _is_remote(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _ask_apt(*argv: str) -> str:
    return _run(*argv).stdout if shutil.which(argv[0]) else ""


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        env=os.environ
        | {"PATH": SYSTEM_PATH, "DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
