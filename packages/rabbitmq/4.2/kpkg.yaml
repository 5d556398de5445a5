name: rabbitmq
version: 4.2.5
release: 2
summary: Message broker that speaks AMQP
keywords: [rabbit, amqp]
description: |
  One RabbitMQ node on a volume, with a generated password. Each dependent gets
  a vhost and a user. Backups and the upgrade to 4.2 keep queued messages.
license: MPL-2.0
homepage: https://www.rabbitmq.com
permissions:
  exec: true
oneWay: ["4.2"]
upgradeThrough: ["3.13"]
