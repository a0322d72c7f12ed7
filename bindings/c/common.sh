# shellcheck shell=bash
# What the scripts in this folder share. Source it from the root of the checkout; don't run it.
# shellcheck source=scripts/common.sh
. scripts/common.sh
version=$(project_version)

# lay_out BUILT PREFIX
# Puts the libraries that Cargo made in the folder BUILT under PREFIX, with the headers and the files
# for pkg-config and CMake. None of those names PREFIX, so it can be moved.
lay_out() {
  local built=$1 prefix=$2 lib=$2/lib template name
  install -d "$prefix/include/yonder" "$lib/pkgconfig" "$lib/cmake/yonder"
  install -p -m 644 bindings/c/include/yonder.{h,hpp} "$prefix/include"
  install -p -m 644 bindings/c/include/yonder/* "$prefix/include/yonder"
  install -p -m 644 "$built/libyonder_c.a" "$lib/libyonder.a"
  install -p -m 755 "$built/libyonder_c.so" "$lib/libyonder.so.$version"
  ln -sf "libyonder.so.$version" "$lib/libyonder.so.${version%%.*}"
  ln -sf "libyonder.so.${version%%.*}" "$lib/libyonder.so"
  for template in bindings/c/package/*.in; do
    name=$(basename "$template" .in)
    [[ $name == *.pc ]] && name=pkgconfig/$name || name=cmake/yonder/$name
    with_version <"$template" >"$lib/$name"
    chmod 644 "$lib/$name"
  done
}

with_version() {
  local major minor patch
  IFS=.- read -r major minor patch _ <<<"$version"
  sed "s/@VERSION@/$version/g; s/@MAJOR@/$major/g; s/@MINOR@/$minor/g; s/@PATCH@/$patch/g"
}

# The median, least and greatest of the numbers in a column of standard input.
spread() {
  cut -d ' ' -f "$1" | sort -g |
    awk '{ n[NR] = $1 } END { print (n[int((NR + 1) / 2)] + n[int(NR / 2) + 1]) / 2, n[1], n[NR] }'
}
