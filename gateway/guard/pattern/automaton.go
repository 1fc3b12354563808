package pattern

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file is the automaton that finds the parts of a text in which an expression may match.
//
// It treats ^, $, \b and \B as always true, so it finds every match, and some places that are none. A part begins and
// ends with a rune that no match can include, or with an end of the text. So those tests give the same answer within
// the part as within the whole text.

// maxSize bounds the memory of an automaton, in words. One that is full leaves the rest of a text to package regexp.
const maxSize = 1 << 19

// An automaton builds each of its states when a text first leads to it.
type automaton struct {
	program *syntax.Prog
	// bounds divide the runes beyond ASCII into classes. The expression treats all runes of a class alike.
	bounds []rune
	// classOf has the class of each rune that takes two bytes in UTF-8.
	classOf [0x800]uint16
	// prefix is the literal text that every match begins with. It may be empty.
	prefix string
	// first has the instructions at which a match begins.
	first []uint32
	// anchored is set if every match begins at the start of the text. It is the state there.
	anchored *state
	// idle is the state in which no match is under way. unknown stands for every state that there is no room for.
	idle, unknown *state
	states        map[string]*state
	size          int
}

// A state is the set of instructions that the matches under way have reached.
type state struct {
	instructions []uint32
	mayMatch     bool
	// stops is whether scan returns at this state.
	stops bool
	// These hold the next state for each ASCII character and for each class, or nil until it is needed.
	afterASCII [utf8.RuneSelf]*state
	afterClass []*state
}

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, bounds: classBounds(program), states: map[string]*state{}}
	a.first = a.reach([]uint32{uint32(program.Start)}) //nolint:gosec // the index of an instruction
	for r := range rune(len(a.classOf)) {
		a.classOf[r] = uint16(a.searchClass(r)) //nolint:gosec // at most r
	}
	a.prefix, _ = program.Prefix()
	a.unknown = &state{mayMatch: true, stops: true}
	a.idle = a.stateOf(nil)
	a.idle.stops = a.prefix != ""
	if slices.ContainsFunc(a.first, a.isMatch) {
		a.idle = a.unknown // An empty match can be anywhere.
	} else if program.StartCond()&syntax.EmptyBeginText != 0 {
		a.anchored = a.stateOf(a.first)
		a.first = nil
	}
	return a
}

// partStart returns the start of the first part that may hold a match. No match may be under way at from.
func (a *automaton) partStart(text string, from int) (start int, found bool) {
	if a.idle.mayMatch {
		return from, true
	}
	if a.anchored != nil {
		return 0, from == 0 && a.mayMatchAtStart(text)
	}
	for start = from; from < len(text); {
		// Searching for literal text is quicker still than reading each byte.
		offset := strings.Index(text[from:], a.prefix)
		if offset < 0 {
			break
		}
		if offset > 0 {
			_, size := utf8.DecodeLastRuneInString(text[from : from+offset])
			start = from + offset - size
		}
		var last *state
		last, start, from = a.scan(text, start, from+offset)
		if last.mayMatch {
			return start, true
		}
	}
	return 0, false
}

// mayMatchAtStart reads a text for an anchored expression, until it may match or no longer can.
func (a *automaton) mayMatchAtStart(text string) bool {
	current := a.anchored
	for text != "" && current != a.idle && !current.mayMatch {
		var size int
		current, size = a.step(current, text)
		text = text[size:]
	}
	return current.mayMatch
}

// scan reads on from a position at which no match is under way, until a state stops it or the text ends. It returns the
// last state, the position of the last rune that left it idle or else lastIdle, and the position that it has reached.
func (a *automaton) scan(text string, lastIdle, at int) (*state, int, int) {
	idle := a.idle
	current := idle
	for at < len(text) {
		size := 1
		if c := text[at]; c < utf8.RuneSelf && current.afterASCII[c] != nil {
			current = current.afterASCII[c]
		} else {
			current, size = a.step(current, text[at:])
		}
		if current == idle {
			lastIdle = at
		}
		at += size
		if current.stops {
			break
		}
	}
	return current, lastIdle, at
}

// partEnd returns where the last rune of the part that begins at start is, and the end of the part.
func (a *automaton) partEnd(text string, start int) (lastRune, end int) {
	if a.anchored != nil {
		return len(text), len(text)
	}
	current := a.idle
	// Package regexp skips to a prefix quicker than the automaton would find the end of a long part.
	const longPart = 4 << 10
	for at := start; at < len(text) && current != a.unknown && (a.prefix == "" || at-start < longPart); {
		var size int
		current, size = a.step(current, text[at:])
		if current == a.idle && at > start {
			return at, at + size
		}
		at += size
	}
	return len(text), len(text)
}

// step returns the state after the first rune of a text, and the size of that rune.
func (a *automaton) step(from *state, text string) (*state, int) {
	r, size := utf8.DecodeRuneInString(text)
	var next **state
	switch {
	case r < utf8.RuneSelf:
		next = &from.afterASCII[r]
	case int(r) < len(a.classOf):
		next = &from.afterClass[a.classOf[r]]
	default:
		next = &from.afterClass[a.searchClass(r)]
	}
	if *next == nil {
		*next = a.follow(from, r)
	}
	return *next, size
}

// searchClass returns the class of a rune, which is the number of bounds up to it.
func (a *automaton) searchClass(r rune) int {
	class, _ := slices.BinarySearch(a.bounds, r+1)
	return class
}

// follow works out the state after a rune, which may continue a match or begin one.
func (a *automaton) follow(from *state, r rune) *state {
	var next []uint32
	for _, index := range slices.Concat(from.instructions, a.first) {
		instruction := &a.program.Inst[index]
		if accepts(instruction, r) {
			next = append(next, instruction.Out)
		}
	}
	return a.stateOf(a.reach(next))
}

// reach returns, in order, the instructions that read a rune or end a match, and that the given ones lead to without
// reading one.
func (a *automaton) reach(pending []uint32) (reached []uint32) {
	seen := map[uint32]bool{}
	for i := 0; i < len(pending); i++ { // The list grows.
		index := pending[i]
		if seen[index] {
			continue
		}
		seen[index] = true
		instruction := &a.program.Inst[index]
		switch instruction.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, instruction.Out, instruction.Arg)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
			pending = append(pending, instruction.Out)
		default:
			reached = append(reached, index)
		}
	}
	slices.Sort(reached)
	return reached
}

// stateOf returns the one state for a set of instructions.
func (a *automaton) stateOf(instructions []uint32) *state {
	var key []byte
	for _, index := range instructions {
		key = binary.LittleEndian.AppendUint32(key, index)
	}
	if known := a.states[string(key)]; known != nil {
		return known
	}
	if a.size > maxSize {
		return a.unknown
	}
	a.size += utf8.RuneSelf + len(a.bounds) + len(instructions)
	s := &state{
		instructions: instructions,
		mayMatch:     slices.ContainsFunc(instructions, a.isMatch),
		afterClass:   make([]*state, len(a.bounds)+1),
	}
	s.stops = s.mayMatch
	a.states[string(key)] = s
	return s
}

func (a *automaton) isMatch(index uint32) bool { return a.program.Inst[index].Op == syntax.InstMatch }

// accepts reports whether an instruction reads a rune.
func accepts(instruction *syntax.Inst, r rune) bool {
	switch instruction.Op {
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		return instruction.MatchRune(r)
	default:
		return false
	}
}

// classBounds returns, in order, each rune beyond ASCII that an instruction may treat unlike the rune before it.
func classBounds(program *syntax.Prog) (bounds []rune) {
	for _, instruction := range program.Inst {
		// An instruction has one rune, which may stand for all its cases, or else pairs that are ranges.
		if len(instruction.Rune) == 1 {
			r := instruction.Rune[0]
			bounds = append(bounds, r, r+1)
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				bounds = append(bounds, other, other+1)
			}
			continue
		}
		for pair := range slices.Chunk(instruction.Rune, 2) {
			bounds = append(bounds, pair[0], pair[1]+1)
		}
	}
	bounds = slices.DeleteFunc(bounds, func(r rune) bool { return r < utf8.RuneSelf })
	slices.Sort(bounds)
	return slices.Compact(bounds)
}
