package state

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Transaction is the events of several instances that share an ID.
type Transaction struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	User  string    `json:"user"`
	Parts []Part    `json:"parts"`
}

// Part is one instance's event.
type Part struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Event     `json:",inline"`
}

// Mirrored is the local copy of a record. It holds no secrets.
type Mirrored struct {
	Summary Summary `json:"summary"`
	History []Event `json:"history,omitempty"`
}

// Mirrors returns what the mirror would hold of the records.
func Mirrors(records []*Record) []Mirrored {
	mirrors := make([]Mirrored, len(records))
	for i, r := range records {
		mirrors[i] = Mirrored{r.Summary(), r.Events()}
	}
	return mirrors
}

// Transactions merges the instances' histories, oldest first.
func Transactions(instances []Mirrored) []Transaction {
	var transactions []Transaction
	index := map[string]int{}
	for _, instance := range instances {
		for _, event := range instance.History {
			i, ok := index[event.Transaction]
			if !ok {
				i, index[event.Transaction] = len(transactions), len(transactions)
				transactions = append(transactions, Transaction{ID: event.Transaction, Time: event.Time, User: event.User})
			}
			transactions[i].Parts = append(transactions[i].Parts, Part{instance.Summary.Name, instance.Summary.Namespace, event})
		}
	}
	slices.SortStableFunc(transactions, func(a, b Transaction) int { return a.Time.Compare(b.Time) })
	return transactions
}

// Members returns the instances that took part, in the order of their work.
func (t Transaction) Members() []Key {
	var keys []Key
	for _, part := range t.Parts {
		for _, key := range part.Members {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// FindTransaction finds a transaction by its ID, by the start of it, or as "last".
func FindTransaction(transactions []Transaction, id string) (Transaction, error) {
	if id == "last" && len(transactions) > 0 {
		return transactions[len(transactions)-1], nil
	}
	matches := slices.DeleteFunc(slices.Clone(transactions), func(t Transaction) bool { return !strings.HasPrefix(t.ID, id) })
	switch len(matches) {
	case 0:
		return Transaction{}, fmt.Errorf("there is no transaction %q here\nSee `kpkg history`, and name another namespace with -n", id)
	case 1:
		return matches[0], nil
	}
	return Transaction{}, fmt.Errorf("%d transactions have an ID that starts with %q; give more of it", len(matches), id)
}
