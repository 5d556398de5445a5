# Holds each pod's namespaces.
ref=kpkg-test/pause:1
config=(--entrypoint '/bin/sh,-c,trap exit TERM; sleep 2147483647 & wait')

lay_out() { with_busybox "$1"; }
