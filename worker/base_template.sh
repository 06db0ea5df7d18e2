#!/bin/sh
# Usage: base_template.sh ARCHIVE
# Makes the root filesystem of the `base` template as a .tar.zst, unless ARCHIVE exists. Needs root.
set -eu

archive=$1
# Before the lock is made, since the folder may be read-only.
[ ! -e "$archive" ] || exit 0
# In an image, its folder may be read-only.
[ ! -e "$archive" ] || exit 0
mkdir -p "$(dirname "$archive")"

# Workers that share the file wait here for the first of them.
exec 9>"$archive.lock"
flock 9
[ ! -e "$archive" ] || exit 0

if ! command -v mmdebstrap >/dev/null; then
    echo "The base template is made with mmdebstrap: install it, or set worker.base_tar" >&2
    exit 1
fi

echo "Making the base template with mmdebstrap. This happens once, and takes a minute or so." >&2
partial=$archive.partial.tar.zst
trap 'rm -f "$partial"' EXIT

# The hooks' $1 is the new root. Nothing that describes this host may stay in it.
# shellcheck disable=SC2016
mmdebstrap --mode=root --variant=apt --include=bash,ca-certificates,curl,git,python3,sudo \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='chroot "$1" useradd --create-home --uid 1000 --shell /bin/bash user' \
    --customize-hook='echo "user ALL=(ALL:ALL) NOPASSWD: ALL" >"$1/etc/sudoers.d/user"' \
    --customize-hook='ln -s python3 "$1/usr/bin/python"' \
    --customize-hook='cd "$1/etc" && rm -f hostname hosts resolv.conf && echo mayfly >hostname &&
        printf "127.0.0.1 localhost mayfly\n::1 localhost\n" >hosts && : >resolv.conf' \
    bookworm "$partial" >&2
chmod 644 "$partial"
mv "$partial" "$archive"
