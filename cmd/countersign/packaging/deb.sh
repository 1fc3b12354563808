#!/bin/sh
# Packs a Linux binary as a Debian package beside it. Run it from the repository's root: deb.sh BINARY ARCH
set -eu
binary=$1 arch=$2 here=$(dirname "$0")
version=$(go version -m "$binary" | awk '$1 == "mod" { print $3 }' | sed 's/^v//; s/-/~/g; s/(devel)/0~devel/')
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT
umask 022

chmod 755 "$root"
install -D -m 755 "$binary" "$root/usr/bin/countersign"
install -D -m 644 "$here/countersign.service" "$root/lib/systemd/system/countersign.service"
install -D -m 600 "$here/countersign.default" "$root/etc/default/countersign"
install -D -m 644 -t "$root/usr/share/doc/countersign" README.md CHANGELOG.md
cp -r --no-preserve=mode docs "$root/usr/share/doc/countersign"
install -D -m 755 -t "$root/DEBIAN" "$here/debian/postinst" "$here/debian/prerm"
install -m 644 "$here/debian/conffiles" "$root/DEBIAN"
sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" "$here/debian/control" >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$(dirname "$binary")/countersign_$arch.deb"
