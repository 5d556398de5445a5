// Amqpclient is the client in the tests of the rabbitmq package. It connects to $url, and its messages are numbers.
//
//	amqp login
//	amqp declare QUEUE [KEY=VALUE...]      a durable queue, bound to the exchange "events" by its name
//	amqp publish FIRST LAST SIZE QUEUE...  persistent messages, each padded to SIZE bytes and confirmed
//	amqp peek QUEUE                        prints the messages, and leaves them queued
//	amqp drain QUEUE...                    takes the messages, and prints them as ranges
//	amqp replay STREAM                     the same for a stream, with its filter value
//	amqp hold COUNT QUEUE...               holds messages unacknowledged, and an exclusive queue, until it is cut off
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	exchange = "events"
	// filter is every message's filter value in a stream.
	filter = "numbers"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("give a command")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(command string, args []string) (err error) {
	connection, err := amqp.DialConfig(os.Getenv("url"), amqp.Config{Dial: amqp.DefaultDial(5 * time.Second)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, connection.Close()) }()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	c := client{channel}
	switch command {
	case "login":
		return nil
	case "declare":
		return c.declare(args[0], args[1:])
	case "publish":
		return c.publish(number(args[0]), number(args[1]), number(args[2]), args[3:])
	case "peek":
		numbers, err := c.get(args[0], false)
		for _, n := range numbers {
			fmt.Println(n)
		}
		return err
	case "drain":
		return c.drain(args)
	case "replay":
		return c.replay(args[0])
	case "hold":
		return c.hold(number(args[0]), args[1:])
	}
	return fmt.Errorf("there is no command %q", command)
}

func number(text string) int {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		log.Fatal(err)
	}
	return n
}

type client struct{ *amqp.Channel }

func (c client) declare(queue string, settings []string) error {
	arguments := amqp.Table{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		arguments[key] = value
		if n, err := strconv.Atoi(value); err == nil {
			arguments[key] = n
		}
	}
	_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
	return errors.Join(err, c.ExchangeDeclare(exchange, amqp.ExchangeDirect, true, false, false, false, nil), c.QueueBind(queue, queue, exchange, false, nil))
}

// publish fails for a message that no queue takes, which a confirm alone wouldn't tell.
func (c client) publish(first, last, size int, queues []string) error {
	if err := c.Confirm(false); err != nil {
		return err
	}
	returned := c.NotifyReturn(make(chan amqp.Return, (last-first+1)*len(queues)))
	var confirms []*amqp.DeferredConfirmation
	for _, queue := range queues {
		for n := first; n <= last; n++ {
			confirm, err := c.PublishWithDeferredConfirm(exchange, queue, true, false, amqp.Publishing{
				DeliveryMode: amqp.Persistent, Headers: amqp.Table{"x-stream-filter-value": filter}, Body: fmt.Appendf(nil, "%-*d", size, n),
			})
			if err != nil {
				return err
			}
			confirms = append(confirms, confirm)
		}
	}
	for _, confirm := range confirms {
		if !confirm.Wait() || len(returned) > 0 {
			return errors.New("the broker has not taken a message")
		}
	}
	return nil
}

func (c client) get(queue string, acknowledge bool) (numbers []int, err error) {
	for {
		message, found, err := c.Get(queue, acknowledge)
		if err != nil || !found {
			return numbers, err
		}
		if message.Exchange != exchange || message.RoutingKey != queue || message.DeliveryMode != amqp.Persistent {
			return numbers, fmt.Errorf("a message has the exchange %q, the key %q and the mode %d", message.Exchange, message.RoutingKey, message.DeliveryMode)
		}
		numbers = append(numbers, number(string(message.Body)))
	}
}

func (c client) drain(queues []string) error {
	for _, queue := range queues {
		numbers, err := c.get(queue, true)
		if err != nil {
			return err
		}
		printRanges(queue, numbers)
	}
	return nil
}

func (c client) replay(stream string) error {
	if err := c.Qos(1<<16-1, 0, false); err != nil {
		return err
	}
	messages, err := c.Consume(stream, "", false, false, false, false, amqp.Table{"x-stream-offset": "first", "x-stream-filter": filter})
	if err != nil {
		return err
	}
	var numbers []int
	for {
		select {
		case message, open := <-messages:
			if !open {
				return errors.New("the broker has closed the channel")
			}
			numbers = append(numbers, number(string(message.Body)))
		case <-time.After(2 * time.Second): // a stream has no end to tell of
			printRanges(stream, numbers)
			return nil
		}
	}
}

func (c client) hold(count int, queues []string) error {
	closed := c.NotifyClose(make(chan *amqp.Error, 1))
	if _, err := c.QueueDeclare("mine", false, false, true, false, nil); err != nil {
		return err
	}
	for _, queue := range queues {
		for range count {
			if _, found, err := c.Get(queue, false); !found {
				return errors.Join(fmt.Errorf("%s has too few messages", queue), err)
			}
		}
	}
	fmt.Println("holding")
	return fmt.Errorf("cut off: %v", <-closed)
}

// printRanges prints a line such as "orders 1-5 7-7".
func printRanges(queue string, numbers []int) {
	line, start := queue, 0
	for i, n := range numbers {
		if i+1 == len(numbers) || numbers[i+1] != n+1 {
			line += fmt.Sprintf(" %d-%d", numbers[start], n)
			start = i + 1
		}
	}
	fmt.Println(line)
}
