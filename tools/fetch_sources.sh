#!/usr/bin/env bash
# Unpacks the source packages of requirements-build.txt into the user's cache, where every build finds them.
set -euo pipefail
list=$(dirname "$(readlink -f "$0")")/../requirements-build.txt
sources=${XDG_CACHE_HOME:-$HOME/.cache}/bolide/sources

missing=()
while read -r name version; do
  [[ -d $sources/$name-$version ]] || missing+=("$name-$version")
done < <(sed -n 's/^\([a-z]*\)==\([^ ]*\).*/\1 \2/p' "$list")
((${#missing[@]})) || exit 0

echo "Downloading ${missing[*]}"
mkdir -p "$sources"
work=$(mktemp -d -p "$sources")
trap 'rm -rf "$work"' EXIT
python3 -m venv "$work/venv"
"$work/venv/bin/pip" download --quiet --no-deps --no-binary "$(IFS=,; echo "${missing[*]%-*}")" -d "$work" -r "$list"
for package in "${missing[@]}"; do
  tar -xf "$work/$package.tar.gz" --no-same-owner -C "$work"
  mv -T "$work/$package" "$sources/$package"
done
