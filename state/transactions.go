package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/internal/collect"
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

// Members returns the instances that took part, as far as the records that were read list them.
func (t Transaction) Members() []Key {
	var keys []Key
	for _, part := range t.Parts {
		keys = append(keys, part.Members...)
	}
	return collect.Union(nil, keys)
}

// MaxListedMembers is the size up to which every record of a transaction lists all its members.
const MaxListedMembers = 64

// ListMembers returns what one member's record lists of a transaction, and how many it leaves out.
// A large one is listed whole only by its first member, or its records would grow with the square of its size.
func ListMembers(members []Key, own Key) (listed []Key, more int) {
	if len(members) <= MaxListedMembers || own == members[0] {
		return members, 0
	}
	return []Key{members[0], own}, len(members) - 2
}

// MembersOf returns the members that the record lists for a transaction, pending or ended.
func (r *Record) MembersOf(transaction string) []Key {
	var keys []Key
	for _, event := range r.Events() {
		if event.Transaction == transaction {
			keys = collect.Union(keys, event.Members)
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
