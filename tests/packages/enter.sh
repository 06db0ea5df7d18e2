#!/bin/sh
# Usage: unshare --mount enter.sh ROOT SCRIPT
# Runs the script in that root. Not with chroot, in which no user namespace can be made.
set -eu

# Workers of one machine share the locks in /run/mayfly.
mkdir -p /run/mayfly "$1/run/mayfly" "$1/old"
mount --bind "$1" "$1"
for folder in /dev /proc /sys /run/mayfly; do
    mount --rbind "$folder" "$1$folder"
done
cd "$1"
pivot_root . old
umount --lazy /old
exec sh -ec "$2"
