"""Modules that make Debian's user-mode Linux fit for a network node.

As packaged it lacks conntrack zones, which OVN needs, nftables for IP, and
XFRM interfaces. All three can be added without a new kernel.
"""

from pathlib import Path

from tools.lab import cache
from tools.lab import machine
from tools.lab import roots
from tools.lab import sandbox

_REBUILT = (
    "xfrm/xfrm_interface",
    "openvswitch/openvswitch",
    *(f"ipv{n}/netfilter/nf_defrag_ipv{n}" for n in (4, 6)),
    *(
        f"netfilter/{name}"
        for name in (
            *("nf_conntrack", "nf_conntrack_netlink", "nf_conncount"),
            *("nf_nat", "nf_tables", "nft_chain_nat", "nft_compat"),
            *("nft_ct", "nft_nat", "xt_conntrack", "xt_connmark"),
            *("xt_state", "xt_CT", "xt_nat", "xt_REDIRECT"),
        )
    ),
)
# Zones change the layout of a conntrack entry. So each module that reads one
# is either built again or left out.
_BUILD = """
apt() { apt-get -qy -o "Acquire::https::CaInfo=$SSL_CERT_FILE" "$@"; }
apt update
apt install --no-install-recommends bc bison flex gcc kmod libc6-dev make \
    xz-utils
release=$(ls /run/kernel/lib/uml/modules)
package=linux-source-${release%.*}
# On an overlay, tar may take a folder for one that was renamed under it.
mount -t tmpfs build /tmp
cd /tmp
apt download "$package=$(apt-cache madison "$package" |
    awk -v want="$release-" 'index($3, want) == 1 {print $3; exit}')"
mkdir linux
dpkg --fsys-tarfile "$package"_*.deb |
    tar -xO "./usr/src/$package.tar.xz" | xz -d --threads=0 |
    tar -x -C linux --strip-components=1 --exclude='*/drivers/gpu/*.[ch]' \
        --exclude='*/drivers/net/*.[ch]' --exclude='*/Documentation/*.rst'
cd linux
zcat /run/kernel/share/doc/user-mode-linux/config.gz > .config
scripts/config -m XFRM_INTERFACE -m NFT_NAT -e NF_CONNTRACK_ZONES \
    -e NF_TABLES_IPV4 -e NF_TABLES_IPV6 -e NF_TABLES_INET \
    -d DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT -e DEBUG_INFO_NONE
make -s ARCH=um -j"$(nproc)" olddefconfig modules_prepare
make -s ARCH=um -j"$(nproc)" KBUILD_MODPOST_WARN=1 M=net "$@"
modules=/out/lib/modules/$release
mkdir -p /out/lib/modules
cp -a "/run/kernel/lib/uml/modules/$release" "$modules"
(cd "$modules" && grep nf_conntrack.ko modules.dep | cut -d: -f1 | xargs rm)
(cd net && cp --parents "$@" "$modules/kernel/net")
depmod --basedir /out "$release"
"""


def folder(root: Path) -> Path:
    """Give the /lib/modules for the kernel that this root has."""

    def build(out: Path) -> None:
        binds = [
            sandbox.Bind(out, "/out", "rw"),
            sandbox.Bind(root / "usr", "/run/kernel"),
        ]
        targets = (f"{name}.ko" for name in _REBUILT)
        script = ("sh", "-ec", _BUILD, "sh", *targets)
        sandbox.build(
            "modules for user-mode Linux",
            sandbox.online(roots.base(), binds, *script),
            machine.apt_environment() | {"DEBIAN_FRONTEND": "noninteractive"},
        )

    releases = sorted(each.name for each in root.glob("usr/lib/uml/modules/*"))
    inputs = [releases, _BUILD, _REBUILT]
    return cache.entry("kernel-modules", inputs, build) / "lib/modules"
