#!/bin/sh
# Process 1 of user-mode Linux. Its root is the file system of a lab node.
export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8

prepare() {
    mount -t proc proc /proc
    mount -t sysfs sys /sys
    # Sockets do not work on the node's file system.
    for folder in /run /tmp; do mount -t tmpfs tmpfs $folder; done
    mkdir -p /dev/shm /run/netns /lib/modules
    mount -t tmpfs tmpfs /dev/shm
    ln -sfn "/usr/lib/uml/modules/$(uname -r)" "/lib/modules/$(uname -r)"
    command -v modprobe >/proc/sys/kernel/modprobe
    # Loading one on first use would stall IKE for seconds.
    modprobe -qa ipv6 xfrm_user esp4 esp6 ah4 veth bridge
    for module in authenc authencesn echainiv seqiv cbc ctr ccm gcm xcbc cmac \
        des_generic drbg sha512_generic; do
        modprobe -q $module
    done
    if [ -e /root/xfrm_interface.ko ]; then
        modprobe -a tunnel4 xfrm6_tunnel && insmod /root/xfrm_interface.ko || return
    fi
    # This kernel has no nftables for IPv4.
    for tool in iptables ip6tables; do
        for suffix in '' -save -restore; do
            ln -sf xtables-legacy-multi /usr/sbin/$tool$suffix
        done
    done
    ulimit -n 65536
    hostname guest
    ip link set lo up
}

{ prepare && sh /root/guest-command; } >/lab/guest.log 2>&1
echo $? >/lab/guest.status
sync
echo o >/proc/sysrq-trigger
sleep 60
