package object

import (
	"encoding/json"
	"slices"
)

// Inventory is a set of items, in the order in which each was first added. Its zero value is empty.
type Inventory struct {
	order []ID
	byID  map[ID]Item
}

// Add adds items, or replaces those of the same identity.
func (inv *Inventory) Add(items ...Item) {
	if inv.byID == nil {
		inv.byID = map[ID]Item{}
	}
	for _, item := range items {
		if !inv.Has(item.ID()) {
			inv.order = append(inv.order, item.ID())
		}
		inv.byID[item.ID()] = item
	}
}

// Get returns an item, if it is there.
func (inv *Inventory) Get(id ID) (Item, bool) {
	item, ok := inv.byID[id]
	return item, ok
}

// Has reports whether an item is there.
func (inv *Inventory) Has(id ID) bool {
	_, ok := inv.byID[id]
	return ok
}

// Len counts the items.
func (inv *Inventory) Len() int { return len(inv.order) }

// Remove drops an item.
func (inv *Inventory) Remove(id ID) {
	delete(inv.byID, id)
	inv.order = slices.DeleteFunc(inv.order, func(other ID) bool { return other == id })
}

// Items returns the items in a new slice.
func (inv *Inventory) Items() []Item {
	items := make([]Item, len(inv.order))
	for i, id := range inv.order {
		items[i] = inv.byID[id]
	}
	return items
}

// Encoded returns the manifests as a record stores them.
func (inv *Inventory) Encoded() []json.RawMessage {
	encoded := make([]json.RawMessage, len(inv.order))
	for i, id := range inv.order {
		encoded[i] = inv.byID[id].Encoded
	}
	return encoded
}
