package main

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// This file prints a command's result as JSON.

// printJSON writes a value as indented JSON. It escapes each character that a terminal would obey or hide, since the
// text may be a server's own. That does not change what the JSON means.
func printJSON(out io.Writer, value any) error {
	encoded, err := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encoding the result: %w", err)
	}
	var text strings.Builder
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsGraphic(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, text.String())
	return err
}
