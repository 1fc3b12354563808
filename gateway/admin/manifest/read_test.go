package manifest_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// writeFolder makes the current folder a new one, and writes files under its subfolder "c".
// Text that starts with "-> " makes a link.
func writeFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	err := os.Mkdir("c", 0o700)
	for name, text := range files {
		path := filepath.Join("c", name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

// editFromFolder returns the tenant that the folder "c" describes, before it is validated, or else the mistakes.
func editFromFolder(t *testing.T) (*config.Tenant, string) {
	t.Helper()
	file, err := manifest.Read("c", os.Getenv)
	if err != nil {
		return nil, err.Error()
	}
	draft := &admin.Draft{Tenant: &config.Tenant{}, Actor: access.Command("tenant", "root")}
	file.Edit(false)(draft)
	return draft.Tenant, strings.Join(file.Explain(nil), "\n")
}

func TestFolderIsReadAsOneFile(t *testing.T) {
	writeFolder(t, map[string]string{
		"agents.yml":                 "agents: [{name: bot, user: b@example.com}]",
		"people/a.YAML":              "\uFEFFusers:\r\n  - {email: a@example.com, role: admin}\r\n",
		"people/b.yaml":              "users: [{email: b@example.com, role: employee}]",
		"servers/files.yaml":         "servers: [{name: files, command: [files]}]",
		"later.yaml":                 "# nothing yet\n",
		"README.md":                  "not YAML: [",
		".gitlab-ci.yml":             "stages: [test]",
		".github/workflows/ci.yml":   "on: push",
		"node_modules/a/travis.yaml": "language: node_js",
	})
	tenant, mistakes := editFromFolder(t)
	if mistakes != "" {
		t.Fatal(mistakes)
	}
	if got := strings.Join(config.Names(tenant.Users), " "); got != "a@example.com b@example.com" {
		t.Errorf("the users are %s", got)
	}
	if tenant.Agents[0].UserID != tenant.Users[1].ID {
		t.Error("an agent does not find its user in a later file")
	}
	if dir := tenant.Servers[0].Dir; !filepath.IsAbs(dir) || !strings.HasSuffix(dir, filepath.Join("c", "servers")) {
		t.Errorf("the command runs in %s, not beside its own file", dir)
	}
}

func TestFolderOfAConfigMap(t *testing.T) {
	writeFolder(t, map[string]string{
		"..2026_01_01/servers.yaml":  "servers: [{name: files, command: [files]}]",
		"..2026_01_01/people/a.yaml": "users: [{email: a@example.com, role: admin}]",
		"..data":                     "-> ..2026_01_01",
		"servers.yaml":               "-> ..data/servers.yaml",
		"people":                     "-> ..data/people",
	})
	tenant, mistakes := editFromFolder(t)
	if mistakes != "" || len(tenant.Users) != 1 || len(tenant.Servers) != 1 {
		t.Fatalf("read %+v, with the mistakes: %s", tenant, mistakes)
	}
	if dir := tenant.Servers[0].Dir; filepath.Base(dir) != "c" {
		t.Errorf("the command runs in %s, which the next update removes", dir)
	}
}

func TestFolderMistakes(t *testing.T) {
	type files = map[string]string
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"no files":   {files{"a.txt": ""}, []string{"the folder c has no .yaml or .yml file"}},
		"no content": {files{"a.yaml": "", "b.yaml": "# soon"}, []string{"c is empty"}},
		"a name twice": {
			files{"a.yaml": "groups:\n- name: x\n- name: ops", "b.yaml": "groups:\n- name: OPS"},
			[]string{"c/b.yaml:2: ", "listed twice: it is also in c/a.yaml:3"},
		},
		"settings twice": {
			files{"a.yaml": "settings: {second_admin: true}", "b.yaml": "groups: []\nsettings: {}"},
			[]string{"c/b.yaml:2: ", "settings is also in c/a.yaml:1"},
		},
		"sign-on twice": {files{"a.yaml": "sign_on:", "b.yaml": "sign_on:"}, []string{"sign_on is also in c/a.yaml:1"}},
		"a file without the tenant": {
			files{"a.yaml": "tenant: acme", "b.yaml": "groups: []"},
			[]string{`c/a.yaml is for the tenant "acme", and c/b.yaml is for "default"`},
		},
		"another program's file": {
			files{"a.yaml": "groups: []", "compose.yml": "services: {}\nvolumes: {}"},
			[]string{`c/compose.yml:1: there is no key "services"`, "start its name with a dot"},
		},
		"a misspelt section": {files{"a.yaml": "groups: []", "b.yaml": "polices: []"}, []string{`"policies"`}},
		"syntax in two files": {
			files{"a.yaml": "groups: [", "b.yaml": "users:\n\t- a"}, []string{"c/a.yaml:", "c/b.yaml:2: "},
		},
		"mistakes in order": {
			files{"a.yaml": "\n\ngroups: [{name: a, x: 1}]", "b.yaml": "groups: [{name: b, y: 1}]"},
			[]string{"c/a.yaml:3: ", "\nc/b.yaml:1: "},
		},
		"a broken link": {files{"a.yaml": "groups: []", "policies": "-> ../gone"}, []string{"c/policies"}},
		"a link in a loop": {
			files{"a.yaml": "groups: []", "b/up": "-> .."}, []string{"c/b/up is a link to a folder that it is in"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			writeFolder(t, c.files)
			_, mistakes := editFromFolder(t)
			for _, want := range c.want {
				if !strings.Contains(mistakes, want) {
					t.Errorf("%q is missing from:\n%s", want, mistakes)
				}
			}
		})
	}
}
