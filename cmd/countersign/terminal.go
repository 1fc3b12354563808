package main

import (
	"fmt"
	"strconv"
	"strings"
)

// visible spells out what a terminal would obey or hide. Names, descriptions and errors may be a server's own text.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
