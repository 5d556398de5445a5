// The rabbitmq package, for RabbitMQ 3.13.
package main

import "kpkg.dev/kpkg/packages/rabbitmq/internal/rabbit"

func main() { rabbit.Main(rabbit.Series313) }
