package store

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// IDs returns the parameter of a query that reads the rows of several ids. It is a JSON object that has the ids as
// its names, because json_each gives those in the same way on SQLite and on PostgreSQL.
func IDs(ids []string) string {
	object := []byte{'{'}
	for i, id := range ids {
		if i > 0 {
			object = append(object, ',')
		}
		// PostgreSQL refuses NUL, and invalid UTF-8 is replaced. An id that holds either is simply not found.
		object, _ = jsontext.AppendQuote(object, strings.ReplaceAll(id, "\x00", "\uFFFD"))
		object = append(object, ":0"...)
	}
	return string(append(object, '}'))
}
