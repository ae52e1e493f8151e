#!/bin/sh
# Runs as process 1 of new mount and PID namespaces. Moves into a throw-away,
# in-memory overlay of ROOT, with some of the host's paths bound into it.
#
# Usage: sandbox.sh SCRATCH ROOT [SOURCE TARGET ro|rw]... -- COMMAND...
set -eu
umask 022

# /proc is still the host's, so this is the id by which the host knows us.
read -r HOST_PID _ </proc/self/stat
export HOST_PID

mount -t tmpfs -o mode=755 scratch "$1"
cd "$1"
mkdir upper work root
mount -t overlay -o "lowerdir=$2,upperdir=upper,workdir=work" root root
cd root
shift 2

mount -t proc proc proc
mount -t sysfs sys sys
mount -t tmpfs -o mode=755 run run
mount -t tmpfs -o mode=755 dev dev
mkdir -m 1777 dev/shm run/lock
mkdir dev/net dev/pts
mount -t devpts -o newinstance,ptmxmode=666 pts dev/pts
ln -s pts/ptmx dev/ptmx
mknod -m 666 dev/null c 1 3
mknod -m 666 dev/zero c 1 5
mknod -m 666 dev/random c 1 8
mknod -m 666 dev/urandom c 1 9
mknod -m 666 dev/tty c 5 0
mknod -m 666 dev/net/tun c 10 200
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

while [ "$1" != -- ]; do
    if [ -d "$1" ]; then mkdir -p ".$2"; else touch ".$2"; fi
    mount -o "bind,$3" "$1" ".$2"
    shift 3
done
shift

pivot_root . mnt
cd /
umount --lazy /mnt
exec "$@"
