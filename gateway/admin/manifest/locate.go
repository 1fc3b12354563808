package manifest

import (
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file says where in a file something is written, for the messages of the commands that read it.

// Mistakes are the lines that Explain gives for a file that cannot be used.
type Mistakes []string //nolint:errname // also a plain list

func (m Mistakes) Error() string {
	count := fmt.Sprintf("%d problems", len(m))
	if len(m) == 1 {
		count = "1 problem"
	}
	return count + ":\n" + strings.Join(m, "\n")
}

// Name is what messages call the file, or the folder.
func (f *File) Name() string { return f.name }

// Locate returns the file and the line at which the latest edit found a setting, or else the item around it.
func (f *File) Locate(at config.Path) string { return f.describePlace(f.placeOf(at)) }

// Lists reports whether the latest edit found an item in the file.
func (f *File) Lists(item config.Path) bool { return f.placeOf(item).part != nil }
