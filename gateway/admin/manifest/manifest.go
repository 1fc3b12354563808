// Package manifest is the YAML file: it turns one into an edit of a draft, and a tenant into one.
// It checks the form of the file. What the settings mean is checked by package admin.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// Source is where a file comes from.
type Source struct {
	// Name is what messages call the file.
	Name string
	// Dir is the absolute folder that its commands run in, unless they say otherwise.
	Dir string
	// Getenv gives the value of a ${VARIABLE}. It is nil for a file that is sent to the API, which must not read the
	// gateway's environment. Such a file can only repeat a reference as it is stored, which keeps the stored value.
	Getenv func(string) string
}

// A Text is one YAML file before it is parsed.
type Text struct {
	Source
	YAML []byte
}

// A File is a parsed YAML file, or several that are read as one.
type File struct {
	// Tenant is the name of the tenant that it configures.
	Tenant string
	// Folder is the folder that Read was given, or else the one that has the file. IsFolder says which.
	// It is empty unless the File is from Read.
	Folder   string
	IsFolder bool

	name    string // of the file, or of the folder
	parts   []*part
	offline bool // see WithoutSecrets
	assumes bool // see Offline
	// testSections are the section "tests" of each part, as the latest edit found them.
	testSections []value
	// The rest is from the latest edit: the place of each setting, the mistakes, and how many nodes were read.
	places   map[string]place // by path
	mistakes []mistake
	steps    int
}

// A part is one of the YAML files that make up a File.
type part struct {
	source Source
	root   *yaml.Node
}

// A place is a line of a part. The zero place is for something that no part lists.
type place struct {
	part *part
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.part.source.Name, p.line) }

// seenFrom words the place for a message about another one: "on line 3", or "in people.yaml:3".
func (p place) seenFrom(other place) string {
	if p.part == other.part {
		return fmt.Sprintf("on line %d", p.line)
	}
	return "in " + p.String()
}

// A mistake is a problem with the form of the file.
type mistake struct {
	config.Problem
	place
}

// Parse reads the YAML of a file. Other mistakes are found when it edits a draft.
func Parse(text []byte, source Source) (*File, error) {
	return ParseAll(source.Name, []Text{{Source: source, YAML: text}})
}

// ParseAll reads several files as one, which messages call name. Their lists are joined in the order given.
func ParseAll(name string, texts []Text) (*File, error) {
	f := &File{name: name, places: map[string]place{}}
	var failures []error
	for _, text := range texts {
		p := &part{source: text.Source}
		err := p.load(text.YAML)
		if err != nil {
			failures = append(failures, err)
		} else if p.root != nil {
			f.parts = append(f.parts, p)
		}
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	if len(f.parts) == 0 {
		return nil, fmt.Errorf("%s is empty", name)
	}
	if len(texts) > 1 {
		if err := f.refuseOtherYAML(); err != nil {
			return nil, err
		}
	}
	if err := f.readTenant(); err != nil {
		return nil, err
	}
	return f, nil
}

// refuseOtherYAML fails if a part has nothing to do with Countersign. Skipping it would also skip a file whose one
// section is misspelt.
func (f *File) refuseOtherYAML() error {
	var failures []error
	for _, p := range f.parts {
		pairs := f.top(p).pairs()
		isOurs := func(v value) bool { return slices.Contains(topKeys, v.key) || holdsAnchors(v) }
		if slices.ContainsFunc(pairs, isOurs) || p.root.Kind == yaml.MappingNode && len(pairs) == 0 {
			continue
		}
		found := "it has no section, such as users: or policies:"
		if len(pairs) > 0 {
			found = fmt.Sprintf("there is no key %q here%s", pairs[0].key, config.Suggest(pairs[0].key, topKeys))
		}
		failures = append(failures, fmt.Errorf(
			"%s: %s\n  Every YAML file in %s is read: "+
				"if this one is for another program, move it or start its name with a dot",
			place{p, p.root.Line}, found, f.name))
	}
	return errors.Join(failures...)
}

// readTenant sets the tenant. Each part is for the tenant that it would be for alone, so that one which is put in
// another tenant's folder by mistake changes nothing there.
func (f *File) readTenant() error {
	for _, p := range f.parts {
		tenant := config.DefaultTenant
		for _, entry := range f.top(p).pairs() {
			if entry.key == "tenant" {
				tenant = cmp.Or(entry.word(), tenant)
			}
		}
		f.Tenant = cmp.Or(f.Tenant, tenant)
		if tenant != f.Tenant {
			return fmt.Errorf(
				"%s is for the tenant %q, and %s is for %q: give every file of a folder the same tenant key",
				f.parts[0].source.Name, f.Tenant, p.source.Name, tenant)
		}
	}
	return nil
}

// load sets the part's root to the one document that is not empty, if there is one.
func (p *part) load(text []byte) error {
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	if err != nil {
		return p.syntaxError(err, text)
	}
	for {
		var document yaml.Node
		err := loader.Load(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return p.syntaxError(err, text)
		}
		if isNull(document.Content[0]) {
			continue
		}
		if p.root != nil {
			return fmt.Errorf("%s:%d: a second document starts here: a file holds one", p.source.Name, document.Line)
		}
		p.root = document.Content[0]
	}
}

// syntaxError words an error of the YAML library, with a hint for the mistakes that people often make.
func (p *part) syntaxError(err error, text []byte) error {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", p.source.Name, err)
	}
	if cause.Mark.Line == 0 {
		return fmt.Errorf("%s cannot be read as text: %s; save it as UTF-8", p.source.Name, cause.Message)
	}
	message := cause.Message
	if start := cause.ContextMark.Line; start != 0 && start != cause.Mark.Line {
		message += fmt.Sprintf(", %s that starts on line %d", cause.ContextMsg, start)
	}
	if lines := strings.Split(string(text), "\n"); cause.Mark.Line <= len(lines) {
		line := lines[cause.Mark.Line-1]
		switch {
		case strings.HasPrefix(line, "```"):
			message += "; remove the ``` lines around it"
		case strings.Contains(strings.Join(lines[max(cause.Mark.Line-2, 0):cause.Mark.Line], ""), "\u00A0"):
			message += "; this line or the one before has a no-break space, as text from a web page does: " +
				"type a plain space"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			message += "; indent with spaces, not tabs"
		case strings.ContainsAny(line, "*@!$") || strings.Count(line, ": ") > 1:
			message += `; a value that starts with * @ or !, or has ": " or ${…} in it, may need quotes`
		}
	}
	return fmt.Errorf("%s:%d: this is not valid YAML: %s", p.source.Name, cause.Mark.Line, message)
}

// Edit returns the edit that makes a draft agree with the file.
// With prune, it also removes what a file created and this one does not list.
func (f *File) Edit(prune bool) func(*admin.Draft) {
	return func(draft *admin.Draft) {
		f.mistakes, f.steps = nil, 0
		clear(f.places)
		editor{Draft: draft}.read(f)
		draft.FinishFile(prune)
		for _, m := range f.mistakes {
			draft.Refuse(m.At, "%s", m.Message)
		}
	}
}

// top returns the whole document of a part as a value.
func (f *File) top(p *part) value { return value{file: f, node: p.root, place: place{p, p.root.Line}} }

// Explain words the problems of a draft that the file edited, each with its line, in the order of the file.
func (f *File) Explain(problems []config.Problem) []string {
	// A setting that could not be read is also missing or wrong in the draft, which would say the same twice.
	misread := map[string]bool{}
	located := slices.Clone(f.mistakes)
	for _, m := range f.mistakes {
		misread[pathKey(m.At)] = true
	}
	for _, p := range problems {
		if !misread[pathKey(p.At)] {
			located = append(located, mistake{Problem: p, place: f.placeOf(p.At)})
		}
	}
	slices.SortStableFunc(located, func(a, b mistake) int { return f.comparePlaces(a.place, b.place) })
	lines := make([]string, len(located))
	for i, m := range located {
		lines[i] = fmt.Sprintf("%s: %s", f.describePlace(m.place), m.Problem)
	}
	return slices.Compact(lines)
}

// comparePlaces orders places as they are read. The zero place comes first.
func (f *File) comparePlaces(a, b place) int {
	if a.part == b.part {
		return cmp.Compare(a.line, b.line)
	}
	return cmp.Compare(slices.Index(f.parts, a.part), slices.Index(f.parts, b.part))
}

// describePlace gives a place as "file:line", and the zero place as the name of the whole file or folder.
func (f *File) describePlace(p place) string {
	if p.part == nil {
		return f.name
	}
	return p.String()
}

// placeOf returns where the setting is written, or else the item around it.
// It is the zero place for an item that the file does not list.
func (f *File) placeOf(at config.Path) place {
	for n := len(at); n >= min(2, len(at)); n-- {
		if found, ok := f.places[pathKey(at[:n])]; ok {
			return found
		}
	}
	return place{}
}

// pathKey turns a path into a key for a map.
func pathKey(at config.Path) string {
	return strconv.Itoa(len(at)) + strings.Join(at, "\x00")
}
