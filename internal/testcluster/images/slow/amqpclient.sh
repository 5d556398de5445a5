# The tests' own client of RabbitMQ. The node keeps an image that it has pulled: raise the tag when the program changes.
ref=kpkg/amqpclient:1
config=(--cmd sh)

lay_out() {
  with_busybox "$1"
  CGO_ENABLED=0 go build -C "$HERE" -trimpath -o "$1/usr/bin/amqp" ./amqpclient
}
