package manifest

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
)

// This file reads a file without its environment or an installation, so that the result is the same on any machine.

// assumable are the sections that may be under the key "assume".
var assumable = []string{"agents", "channels", "groups", "users"}

// Offline returns the file as check reads it. That is WithoutSecrets, and what is under the key "assume" counts as
// listed.
func (f *File) Offline() *File {
	offline := f.WithoutSecrets()
	offline.assumes = true
	return offline
}

// WithoutSecrets returns the file as it is read for a configuration that is judged but never saved:
//   - A setting with a ${VARIABLE} or a stored secret gets a stand-in for its value.
//   - The folders of commands are relative to the file's, so that two checkouts of it are alike.
func (f *File) WithoutSecrets() *File {
	offline := &File{
		Tenant: f.Tenant, Folder: f.Folder, IsFolder: f.IsFolder,
		name: f.name, offline: true, places: map[string]place{},
	}
	for _, p := range f.parts {
		moved := *p
		// A file that was not read from a folder has none to be relative to, and then this is empty.
		moved.source.Dir, _ = filepath.Rel(f.Folder, filepath.Dir(p.source.Name))
		offline.parts = append(offline.parts, &moved)
	}
	return offline
}

// addAssumed adds what the key "assume" lists to the sections. It stands for what the installation has, and the
// file does not manage.
func addAssumed(sections map[string][]value) {
	known := fields{}
	for _, key := range assumable {
		known[key] = func(v value) {
			v.at = config.Path{key}
			sections[key] = append(sections[key], v)
		}
	}
	for _, assumed := range sections["assume"] {
		assumed.fields(known)
	}
}

// standIn returns a value for a setting whose real one is not known. It has the form that the key needs, and is the
// same exactly when the text in the file is.
func standIn(key, text string) config.Secret {
	// This has 32 hexadecimal digits, which is also the form of PagerDuty's keys, and is 24 bytes in base64.
	unique := config.Fingerprint(text)
	switch {
	case slices.Contains([]string{"url", "issuer", "token_url"}, key):
		return config.Secret{Value: "https://" + unique + ".invalid", Template: text}
	case key == "secret":
		return config.Secret{Value: "whsec_" + unique, Template: text}
	default:
		return config.Secret{Value: unique, Template: text}
	}
}

// giveMailSchemes gives the stand-ins for the URLs of mail channels the scheme of a mail server.
func giveMailSchemes(channels []*config.Channel) {
	for _, c := range channels {
		if c.Type != sender.Mail || c.URL != standIn("url", c.URL.Template) {
			continue
		}
		scheme := "smtp"
		if strings.HasPrefix(c.URL.Template, "smtps:") {
			scheme = "smtps"
		}
		c.URL.Value = strings.Replace(c.URL.Value, "https", scheme, 1)
	}
}
