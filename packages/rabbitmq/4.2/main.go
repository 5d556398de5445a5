// The rabbitmq package, for RabbitMQ 4.2.
package main

import "kpkg.dev/kpkg/packages/rabbitmq/internal/rabbit"

func main() { rabbit.Main(rabbit.Series42) }
