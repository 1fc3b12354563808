package main

import (
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/report/legible"
)

// visible spells out what a terminal would obey or hide. Names, descriptions and errors may be a server's own text.
func visible(text string) string { return legible.Lines(text).String() }

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
