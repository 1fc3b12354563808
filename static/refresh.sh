#!/bin/sh
# Rebuilds third_party/ from the npm packages named below. Needs npm and tar.
# To add an icon, put its Tabler name in icons.txt and run this again.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/third_party
mkdir "$out"

# unpack PACKAGE VERSION leaves the package's files in $pkg.
unpack() {
	pkg=$(mktemp -d "$work/pkg.XXXXXX")
	tar -xzf "$work/$(cd "$work" && npm pack --silent "$1@$2")" -C "$pkg" --strip-components 1
	echo "$1 $2" >>"$out/VERSIONS"
}

unpack htmx.org 4.0.2
cp "$pkg/dist/htmx.min.js" "$out/"
cp "$pkg/LICENSE" "$out/htmx.LICENSE"

unpack @tabler/icons 3.57.0
cp "$pkg/LICENSE" "$out/tabler-icons.LICENSE"
{
	echo '<svg xmlns="http://www.w3.org/2000/svg">'
	while read -r name; do
		shapes=$(sed -n '/stroke="none"/d; s/^ *\(<path .*\)/\1/p' "$pkg/icons/outline/$name.svg")
		echo "<symbol id=\"$name\" viewBox=\"0 0 24 24\">$(echo "$shapes" | tr -d '\n')</symbol>"
	done <icons.txt
	echo '</svg>'
} >"$out/icons.svg"

unpack @tabler/core 1.7.4
sed '/sourceMappingURL/d' "$pkg/dist/css/tabler.min.css" >"$out/tabler.min.css"
# The package has no licence file. Its banner names the holders and the MIT terms, which the icons share.
{
	sed -n '1,6s/^ \* \(Copyright.*\)/\1/p' "$out/tabler.min.css"
	sed '/^Copyright/d' "$out/tabler-icons.LICENSE"
} >"$out/tabler.LICENSE"

# font PACKAGE VERSION FILE NAME
font() {
	unpack "$1" "$2"
	cp "$pkg/files/$3" "$out/$4.woff2"
	cp "$pkg/LICENSE" "$out/$4.LICENSE"
}
font @fontsource-variable/inter 5.3.2 inter-latin-wght-normal.woff2 inter
font @fontsource/source-serif-4 5.3.1 source-serif-4-latin-600-normal.woff2 source-serif
font @fontsource-variable/jetbrains-mono 5.3.1 jetbrains-mono-latin-wght-normal.woff2 jetbrains-mono

rm -rf third_party
mv "$out" third_party
