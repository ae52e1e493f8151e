"""What charon can do with the plugins that this host has.

Debian only recommends the package with the openssl plugin, and container
images leave it out. All this concerns our fixed list of plugins, and not an
operator's own.
"""

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.ike import strongswan as dialect
from neutron_vpnaas.privileged import programs

_STANDARD = "libstrongswan-standard-plugins"
_EXTRA = "libstrongswan-extra-plugins"
# These stand in for openssl.
_BUILT_IN = ("aes", "sha1", "sha2", "gmp")
# No plugin that can fetch a URL may ever be among these.
_FOR_CERTIFICATES = (
    "x509",
    "revocation",
    "constraints",
    "pem",
    "pkcs1",
    "pkcs8",
)
# By a part of an algorithm's name, the plugins of which it needs one, and the
# Debian package to install.
_PROVIDERS = {
    "3des": (("openssl",), _STANDARD),
    "ecp": (("openssl",), _STANDARD),
    "gcm": (("openssl", "gcm"), _STANDARD),
    "curve25519": (("openssl", "curve25519"), _STANDARD),
    "ccm": (("openssl", "ccm"), _STANDARD),
    "ctr": (("openssl", "ctr"), _EXTRA),
    "cmac": (("cmac",), _EXTRA),
}


def require(userspace_esp: bool, fixed_list: bool) -> None:
    has = programs.has_charon_plugin
    if fixed_list and not (has("openssl") or all(map(has, _BUILT_IN))):
        raise protocols.Failure(
            f"strongSwan's openssl plugin is missing. Install {_STANDARD}"
        )
    if userspace_esp and not has("kernel-libipsec"):
        raise protocols.Failure(
            "[strongswan] esp = userspace needs the kernel-libipsec plugin. "
            "Install libcharon-extra-plugins"
        )


def with_substitutes(settings: str) -> str:
    """Load strongSwan's own algorithms where openssl is missing.

    Other hosts keep their text, so that their daemons are not restarted.
    """
    has = programs.has_charon_plugin
    found = list(filter(has, (*_BUILT_IN, "curve25519")))
    if has("openssl") or not found:
        return settings
    return _loading(settings, found)


def with_optional(settings: str) -> str:
    """Load the plugins for certificates and ML-KEM that the host has."""
    found = filter(programs.has_charon_plugin, (*_FOR_CERTIFICATES, "ml"))
    return _loading(settings, list(found))


def _loading(settings: str, plugins: list[str]) -> str:
    head, start, rest = settings.rpartition("load = random nonce ")
    more = "".join(f"{name} " for name in plugins)
    return f"{head}{start}{more}{rest}" if start else settings


def capabilities() -> frozenset[str]:
    """Name what a charon with those plugins can do through VICI."""
    has = programs.has_charon_plugin
    able = {
        _capabilities.PPK: True,
        _capabilities.CERTIFICATES: all(
            map(has, (*_FOR_CERTIFICATES, "openssl"))
        ),
        # The plugin calls this only if it was built with OpenSSL's ML-KEM.
        _capabilities.ML_KEM: has("ml")
        or programs.charon_plugin_calls("openssl", "EVP_PKEY_encapsulate"),
    }
    return frozenset(name for name, is_able in able.items() if is_able)


def refusal(
    connection: model.SiteConnection, userspace_esp: bool
) -> str | None:
    """Name an algorithm that charon lacks, or the peer would get the blame."""
    # A lenient connection can fall back on charon's default proposals.
    if not (connection.strict and programs.has_charon_plugin("nonce")):
        return None
    used = dialect.ike_proposals(connection.ike)
    if userspace_esp:
        used += dialect.ipsec_proposals(connection.ipsec)
    else:
        used += [dialect.words(p)[2] for p in connection.ipsec.proposals]
    for word in "-".join(used).split("-"):
        for part, (plugins, package) in _PROVIDERS.items():
            if part in word and not any(
                map(programs.has_charon_plugin, plugins)
            ):
                return (
                    f"this host's strongSwan has no {word}. The operator can "
                    f"install {package} and restart the agent"
                )
    return None
