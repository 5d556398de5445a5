ref=busybox:1.35
config=(--cmd sh)

lay_out() { with_busybox "$1"; }
