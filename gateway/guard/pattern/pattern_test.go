package pattern

import (
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// expectSame fails unless a Pattern finds what package regexp does.
func expectSame(t *testing.T, p *Pattern, text string) {
	t.Helper()
	got := []any{
		p.MatchString(text), p.FindString(text), p.FindStringSubmatchIndex(text),
		p.FindAll(text), p.FindAllSubmatches(text),
	}
	want := []any{
		p.exact.MatchString(text), p.exact.FindString(text), p.exact.FindStringSubmatchIndex(text),
		p.exact.FindAllStringIndex(text, -1), p.exact.FindAllStringSubmatchIndex(text, -1),
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s in %.200q: got %.200v, want %.200v", p.exact, text, got, want)
	}
}

func randomText(r *rand.Rand, pieces []string, count int) string {
	var text strings.Builder
	for range count {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

func TestFindsWhatRegexpFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	terms := strings.Fields(`a b ab k s é я 客 . \d \w \W \s \pL [^a] [а-я] \x{fffd} \b \B ^ $ \A \z | * + ? *? {2} {1,3}
		(a|b) (k)? (?:ab|a) (?i) (?m) (?s) (?U) \n [^\x00-\x{10ffff}]`)
	pieces := append(strings.Fields("a a b ab k K \u212a s \u017f é É я Я 客 1 _ - \ufffd \xff \xd1 \x8f"), " ", " ", "\n")
	for range 5000 {
		expression := randomText(r, terms, 1+r.IntN(6))
		if _, err := regexp.Compile(expression); err != nil {
			continue
		}
		p := MustCompile(expression)
		for range 20 {
			expectSame(t, p, randomText(r, pieces, r.IntN(30)))
		}
	}
}

func TestAnExpressionWithTooManyStates(t *testing.T) {
	p := MustCompile(`a[ab]{16}c`)
	text := randomText(rand.New(rand.NewPCG(1, 2)), strings.Split(strings.Repeat("ab", 20)+"c ", ""), 100_000)
	expectSame(t, p, text)

	a := p.automatons.New().(*automaton)
	a.partStart(strings.ReplaceAll(text, "c", "a"), 0)
	if a.size < maxSize || a.size > maxSize+1000 {
		t.Errorf("the automaton has %d words, and should stop at %d", a.size, maxSize)
	}
}

func TestOnlyThePartsAroundMatchesAreRead(t *testing.T) {
	filler := strings.Repeat("Project plans и отчёты. ", 1000)
	var parts []string
	p := MustCompile(`(?i)\b(?:project falcon|секретно)\b`)
	p.findAll(filler+"PROJECT Falcon, "+filler+"Секретно! "+filler, func(part string, _ int) [][]int {
		parts = append(parts, part)
		return nil
	})
	if want := []string{" PROJECT Falcon,", " Секретно!"}; !reflect.DeepEqual(parts, want) {
		t.Errorf("got %.100q, want %q", parts, want)
	}
}
