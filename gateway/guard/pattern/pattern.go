// Package pattern runs regular expressions over long texts.
//
// Package regexp takes 30 ns or more for each byte, unless an expression begins with literal text. A Pattern first
// reads the text with a deterministic automaton, at one table lookup for each byte, to find the parts that may hold a
// match. Package regexp then reads only those parts, and it alone decides what matches.
package pattern

import (
	"regexp"
	"regexp/syntax"
	"sync"
)

// A Pattern is a regular expression. Its methods give the same results as those of a regexp.Regexp, and it is safe for
// concurrent use.
type Pattern struct {
	exact *regexp.Regexp
	// automatons keeps the states that earlier searches have built. Each automaton serves one search at a time.
	automatons sync.Pool
}

// MustCompile is regexp.MustCompile for a Pattern.
func MustCompile(expression string) *Pattern {
	p := &Pattern{exact: regexp.MustCompile(expression)}
	// Package regexp has just taken the same two steps without an error.
	parsed, _ := syntax.Parse(expression, syntax.Perl)
	program, _ := syntax.Compile(parsed.Simplify())
	p.automatons.New = func() any { return newAutomaton(program) }
	return p
}

// MatchString reports whether the text has a match.
func (p *Pattern) MatchString(text string) bool {
	start, found := p.firstPart(text)
	return found && p.exact.MatchString(text[start:])
}

// FindString returns the first match, or "".
func (p *Pattern) FindString(text string) string {
	match := p.FindStringIndex(text)
	if match == nil {
		return ""
	}
	return text[match[0]:match[1]]
}

// FindStringIndex returns the start and end of the first match, or nil.
func (p *Pattern) FindStringIndex(text string) []int { return p.find(text, p.exact.FindStringIndex) }

// FindStringSubmatchIndex returns the positions of the first match and of its groups, or nil.
func (p *Pattern) FindStringSubmatchIndex(text string) []int {
	return p.find(text, p.exact.FindStringSubmatchIndex)
}

// find runs first on the text from the first part that may hold a match.
func (p *Pattern) find(text string, first func(rest string) []int) []int {
	start, found := p.firstPart(text)
	if !found {
		return nil
	}
	return shift(first(text[start:]), start)
}

// FindAll returns the start and end of every match.
func (p *Pattern) FindAll(text string) [][]int { return p.findAll(text, p.exact.FindAllStringIndex) }

// FindAllSubmatches returns the positions of every match and of its groups.
func (p *Pattern) FindAllSubmatches(text string) [][]int {
	return p.findAll(text, p.exact.FindAllStringSubmatchIndex)
}

// findAll runs find on each part of the text that may hold a match.
func (p *Pattern) findAll(text string, find func(part string, limit int) [][]int) (matches [][]int) {
	a := p.automatons.Get().(*automaton)
	defer p.automatons.Put(a)
	for from := 0; ; {
		start, found := a.partStart(text, from)
		if !found {
			return matches
		}
		lastRune, end := a.partEnd(text, start)
		for _, match := range find(text[start:end], -1) {
			matches = append(matches, shift(match, start))
		}
		if end == len(text) {
			return matches
		}
		from = lastRune
	}
}

// firstPart returns the start of the first part of the text that may hold a match.
func (p *Pattern) firstPart(text string) (start int, found bool) {
	a := p.automatons.Get().(*automaton)
	start, found = a.partStart(text, 0)
	p.automatons.Put(a)
	return start, found
}

// shift adds an offset to the positions of a match. A group that took no part in it keeps its -1.
func shift(match []int, offset int) []int {
	for i, position := range match {
		if position >= 0 {
			match[i] += offset
		}
	}
	return match
}
