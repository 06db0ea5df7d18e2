#!/bin/busybox sh
# shellcheck shell=sh
# PID 1 of the guest: first in its initramfs, and then on its disk, where it serves a shell. Where
# systemd is PID 1, it is a service that serves that shell.
set -e

if [ -d /modules ]; then
    for module in /modules/*; do
        /bin/busybox insmod "$module"
    done
    /bin/busybox mkdir /disk
    /bin/busybox mount -t devtmpfs dev /dev
    /bin/busybox mount -t ext4 -o nobarrier /dev/vda /disk
    exec /bin/busybox switch_root /disk /init
fi

export PATH=/usr/bin:/usr/sbin
if [ $$ = 1 ]; then
    mount -t proc proc /proc
    mount -t devtmpfs dev /dev
    mount -t sysfs sys /sys
    mount -t cgroup2 -o nsdelegate,memory_recursiveprot cgroup /sys/fs/cgroup
    echo '+memory +cpu +pids' >/sys/fs/cgroup/cgroup.subtree_control
fi
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0

exec <>/dev/ttyS1 >&0
stty raw -echo
printf 'ready\001%d\002' 0
# Through a pipe, so that the shell does not take the port for a user's terminal. Not with cat, whose
# sendfile() would hold the pipe's lock while it waits.
dd bs=4096 | sh
