package config

// This file says where a configured item comes from, which decides whether pruning may remove it.

// An Origin says where an item comes from. It is no setting, so changing it is no change to the item.
// The zero Origin means that an edit leaves it as it is stored.
type Origin struct {
	Source Source `json:"source"`
	// Listed is set while a file has an entry for the item, which replaces its settings at every apply.
	// Only a pruning apply can tell that the entry is gone.
	Listed bool `json:"listed,omitzero"`
}

// A Source is what created an item.
type Source string

// The sources.
const (
	// FromFile is also for an item that a pruning file has taken over.
	FromFile Source = "file"
	// FromConsole is for all that neither a file nor a sign-on created.
	FromConsole Source = "console"
	FromSignOn  Source = "sign_on"
	// FromUnknown is for an item that was stored without an origin.
	FromUnknown Source = "unknown"
)
