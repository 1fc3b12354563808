package detect

import (
	"slices"
	"strings"
)

// This file decides whether the name of a field, variable or option says that its value is a secret.

// A nameKind is what the name of a field, variable or option says about its value.
type nameKind int

const (
	ordinaryName nameKind = iota
	// A secretName, such as db_password, is given to hardly anything but secrets.
	secretName
	// A vagueName, such as token, is also a common word in prose and code.
	vagueName
	// A headerName is that of an HTTP header that carries credentials.
	headerName
	// A pinName is that of a short number.
	pinName
	// A keyName, such as STRIPE_KEY, counts only if its value is long and looks generated.
	keyName
)

// longestName is how much of a name's end is read.
const longestName = 48

// keyQualifiers are the words that make a key a secret one.
var keyQualifiers = strings.Fields("api access private secret signing encryption license account master auth shared")

// A nameShape says which names in snake case are of a kind. A long text can have very many names, which makes regular
// expressions too slow.
type nameShape struct {
	kind nameKind
	// A name has the shape if it is one of names, ends in one of endings, or its last words are one of lastWords.
	names, endings, lastWords []string
}

func (s nameShape) matches(snake string) bool {
	endsIn := func(ending string) bool { return strings.HasSuffix(snake, ending) }
	endsInWords := func(words string) bool {
		rest, found := strings.CutSuffix(snake, words)
		return found && (rest == "" || strings.HasSuffix(rest, "_"))
	}
	return slices.Contains(s.names, snake) || slices.ContainsFunc(s.endings, endsIn) ||
		slices.ContainsFunc(s.lastWords, endsInWords)
}

// combined returns each of the starts followed by each of the ends. Both are separated by spaces.
func combined(starts, ends string) (all []string) {
	for start := range strings.FieldsSeq(starts) {
		for end := range strings.FieldsSeq(ends) {
			all = append(all, start+end)
		}
	}
	return all
}

// nameShapes are tried in this order.
var nameShapes = []nameShape{
	// These end like a secret's name, and are counts, cursors or other harmless things.
	{
		kind: ordinaryName,
		endings: slices.Concat(
			strings.Fields("tokens oldpwd old_pwd"),
			combined("existing pull", "_secret _secrets"),
			combined(`page paging pagination next prev previous cursor continuation continue progress sync delta skip
				resume scroll forward backward idempotency request cancel cancellation`, "token _token"),
			combined("first second last single multi render boarding test tests low high band proxy cgi uwsgi grpc", "_pass"),
			combined("public publishable site cache primary foreign partition sort idempotency object routing gpg", "_key"),
		),
		lastWords: combined("bos eos pad unk sep cls mask", "token _token"),
	},
	{kind: vagueName, names: strings.Fields("pass secret secrets token credential credentials")},
	{
		kind: secretName,
		endings: slices.Concat(
			combined("pass pass_", "word words wd wds phrase phrases code codes"),
			combined("_ require db ssh store key", "pass"),
			combined(strings.Join(keyQualifiers, " "), "key keys _key _keys"),
			strings.Fields(`_pwd _pw secret_key_base secret secrets token credential credentials recovery_code
				recovery_codes client_key_data`),
		),
		lastWords: combined("tls ssl ssh", "_key"),
	},
	{kind: headerName, endings: strings.Fields("authorization cookie cookies")},
	{kind: pinName, lastWords: strings.Fields("pin pins otp otps cvv cvvs cvc cvcs")},
	{kind: keyName, endings: strings.Fields("_key amz_signature"), lastWords: strings.Fields("auth pwd psk sig bearer")},
}

// nameEndings lists, by their last letter, the words that one of the names above can end in.
var nameEndings = func() (byLastByte [256][]string) {
	for ending := range strings.FieldsSeq(`password passwd phrase passcode _code pass pwd pw key secret token credential
		key_base key-data key_data authorization cookie pin otp cvv cvc auth psk sig bearer -signature`) {
		for _, form := range []string{ending, ending + "s"} {
			last := form[len(form)-1]
			byLastByte[last] = append(byLastByte[last], form)
		}
	}
	return byLastByte
}()

// A tail is the last three bytes that were read, with five bits for each. Those tell letters apart, but not their case.
type tail uint16

const tailCount = 1 << 15

func (t tail) add(c byte) tail { return (t<<5 | tail(c&31)) % tailCount }

// secretTails has the tails of nameEndings. An ending of two letters is there with every byte before it.
var secretTails = func() (tails [tailCount]bool) {
	for _, ending := range slices.Concat(nameEndings[:]...) {
		for before := range tail(32) {
			t := before
			for _, c := range []byte(ending) {
				t = t.add(c)
			}
			tails[t] = true
		}
	}
	return tails
}()

// nextSecretEnding returns the position of the next letter that may be the last of one of nameEndings, or the length of
// the text. It spares a search from looking at each word.
func nextSecretEnding(text string, from int) int {
	var t tail
	for i := from; i < len(text); i++ {
		t = t.add(text[i])
		if secretTails[t] && letters[text[i]] && !letters.at(text, i+1) {
			return i
		}
	}
	return len(text)
}

// NamesSecret reports whether a field of this name is likely to hold a secret.
func NamesSecret(name string) bool {
	kind := kindOfName(name)
	return kind != ordinaryName && kind != keyName
}

// kindOfName returns what a name, in any style of writing, says about its value.
func kindOfName(name string) nameKind {
	if !hasSecretEnding(name) {
		return ordinaryName
	}
	snake := snakeCase(name)
	kind, known := kindOfWord[snake]
	if !known {
		kind = matchName(snake)
	}
	// In lower case, most names that end in "key" are those of lookup keys.
	if kind == keyName && strings.HasSuffix(snake, "_key") && !strings.HasSuffix(name, "KEY") {
		return ordinaryName
	}
	return kind
}

// matchName returns the kind of the first of nameShapes that a name in snake case matches.
func matchName(snake string) nameKind {
	if snake == "" {
		return ordinaryName
	}
	for _, s := range shapesByLastByte[snake[len(snake)-1]] {
		if s.matches(snake) {
			return s.kind
		}
	}
	return ordinaryName
}

// shapesByLastByte has nameShapes for each letter, with only the words that end in that letter.
var shapesByLastByte = func() (shapes [256][]nameShape) {
	for _, last := range []byte(lowerChars) {
		only := func(words []string) []string {
			return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word[len(word)-1] != last })
		}
		for _, s := range nameShapes {
			shapes[last] = append(shapes[last], nameShape{s.kind, only(s.names), only(s.endings), only(s.lastWords)})
		}
	}
	return shapes
}()

// kindOfWord has the answers for the endings by themselves, which are frequent in prose and code.
var kindOfWord = func() map[string]nameKind {
	kinds := map[string]nameKind{}
	for _, endings := range nameEndings {
		for _, word := range endings {
			kinds[word] = matchName(word)
		}
	}
	return kinds
}()

// hasSecretEnding is a quick test that nearly all ordinary words fail.
func hasSecretEnding(name string) bool {
	end := len(name)
	for end > 0 && !letters[name[end-1]] {
		end--
	}
	if end == 0 {
		return false
	}
	for _, ending := range nameEndings[name[end-1]|lowerCaseBit] {
		if len(ending) <= end && strings.EqualFold(name[end-len(ending):end], ending) {
			return true
		}
	}
	return false
}

// snakeCase returns the words at the end of a name in lower case, with one underscore between them.
// It leaves out a number at the very end, as in API_KEY_2.
func snakeCase(name string) string {
	name = name[max(0, len(name)-longestName):]
	snake := make([]byte, 0, 2*longestName)
	for i := range len(name) {
		if !alphanumeric[name[i]] {
			continue
		}
		startsWord := !alphanumeric.at(name, i-1) || uppers[name[i]] && lowers.at(name, i-1)
		if startsWord && len(snake) > 0 {
			snake = append(snake, '_')
		}
		snake = append(snake, name[i]|lowerCaseBit) // A digit has that bit already.
	}
	if digits.at(name, len(name)-1) {
		return strings.TrimRight(string(snake), digitChars+"_")
	}
	return string(snake)
}
