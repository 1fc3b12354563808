package detect

import (
	"slices"
	"strings"
	"testing"
)

// This file tests that the quick scans skip nothing that the finders would accept. Package guard tests the finders.

func TestEveryTokenFitsTheRunsThatAreSearched(t *testing.T) {
	for _, shape := range slices.Concat(tokenShapes[:]...) {
		if len(shape.prefix)+shape.minBody < shortestToken || tokenBytes.count(shape.prefix) < len(shape.prefix) {
			t.Errorf("a token that begins with %q may be skipped", shape.prefix)
		}
		for c, inBody := range shape.body {
			if inBody && !tokenBytes[c] {
				t.Errorf("a token that begins with %q may be cut at %q", shape.prefix, rune(c))
			}
		}
	}
	if found := findTokens("a eyJ12345.12345678. b"); len(found) != 1 {
		t.Errorf("the shortest JWT gave %v", found)
	}
}

func TestEveryEndingOfASecretsNameIsStoppedAt(t *testing.T) {
	for _, ending := range slices.Concat(nameEndings[:]...) {
		for _, name := range []string{ending, strings.ToUpper(ending), "my" + ending, "é" + ending} {
			if got := nextSecretEnding(name+"_2=x", 0); got >= len(name) {
				t.Errorf("in %q the scan stopped at %d", name, got)
			}
		}
	}
}

func TestANumberIsFoundAtEveryPosition(t *testing.T) {
	for before := range 30 {
		if found := findPhones("", "tel"+strings.Repeat(":", before)+":1234567"); len(found) != 1 {
			t.Errorf("after %d bytes: %v", before, found)
		}
	}
}
