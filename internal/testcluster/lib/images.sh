# Stand-in images: a real program, pushed under the official image's name.
#
# Each file in images/ describes one. It sets `ref`, and `config` (flags for `crane mutate`), and
# defines `lay_out ROOT SCRATCH`, which fills the folder ROOT. The layer is cached until the file changes.
# One that is asked for as NAME:VERSION has that in `version`. It may list more files that the layer
# depends on in `inputs`, and define `push LAYER` to make several images of it.

# with_busybox ROOT gives ROOT a shell and the usual commands.
with_busybox() {
  local applet
  mkdir -p "$1"/{bin,tmp,usr/bin} && chmod 1777 "$1/tmp"
  cp "$TOOLS/deb/bin/busybox" "$1/bin/"
  ldd "$1/bin/busybox" | grep -o '/[^ ]*' | xargs cp --parents -L -t "$1"
  for applet in $("$1/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$1/bin/$applet"; done
}

# with_program ROOT PROGRAM... copies programs to /usr/bin, with their libraries. Those from conda-forge go to /usr/lib.
with_program() {
  local root=$1 library && shift
  mkdir -p "$root"/usr/{bin,lib}
  cp -L "$@" "$root/usr/bin/"
  for library in $(ldd "$@" | grep -o '=> /[^ ]*' | cut -c4- | sort -u); do
    if [[ $library == */conda/* ]]; then cp -L "$library" "$root/usr/lib/"; else cp --parents -L "$library" "$root"; fi
  done
}

pack() { tar -C "$1" --xattrs --xattrs-include security.capability --numeric-owner -c . | gzip -1 >"$2"; }

# push_layer REF LAYER [FLAG...]. The node keeps an image that it has pulled: give changed content a new tag.
push_layer() {
  local ref=$1 layer=$2 said && shift 2
  [[ $ref == */* && ${ref%%/*} == *[.:]* ]] || ref=docker.io/$ref
  [[ $ref == docker.io/*/* || $ref != docker.io/* ]] || ref=docker.io/library/${ref#*/}
  local target=127.0.0.1:$REGISTRY_PORT/${ref#*/}
  said=$({
    crane append --oci-empty-base -f "$layer" -t "$target" &&
      crane mutate "$target" --set-platform "linux/$(dpkg --print-architecture)" --env PATH=/usr/local/bin:/usr/bin:/bin "$@"
  } 2>&1) || die "could not push $ref: $said"
}

push_folder() (
  (($# >= 2)) || die "usage: cluster image REF DIR [FLAG...]"
  layer=$(mktemp)
  trap 'rm -f "$layer"' EXIT
  pack "$2" "$layer"
  push_layer "$1" "$layer" "${@:3}"
)

push_stand_in() (
  IFS=: read -r name version <<<"$1"
  file=$HERE/images/$name.sh
  [[ -f $file ]] || die "there is no $file"
  inputs=()
  push() { push_layer "$ref" "$1" "${config[@]}"; }
  source "$file"
  layer=$CACHE/layers/$name${version:+-$version}/$({ echo "$TOOLS" && cat "$file" "$HERE/lib/images.sh" "${inputs[@]}"; } | fingerprint).tar.gz
  if [[ ! -f $layer ]]; then
    echo "cluster: preparing $ref" >&2
    work=${layer%/*}/work
    rm -rf "${layer%/*}" && mkdir -p "$work"/{root,scratch}
    lay_out "$work/root" "$work/scratch"
    pack "$work/root" "$work/layer"
    mv "$work/layer" "$layer"
    rm -rf "$work"
  fi
  push "$layer"
)

push_stand_ins() {
  local name
  (($#)) || set -- "$HERE"/images/*.sh
  for name; do name=${name#"$HERE"/images/} && push_stand_in "${name%.sh}"; done
}
