package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests run command lines in this process: flags, help, apply, and the commands that work on a tenant.

func TestEveryFlagHasItsVariableAndIsInTheManual(t *testing.T) {
	manual := string(assert.Must(os.ReadFile("../../docs/commands.md")))
	var withoutVariable []string
	err := kong.Visit(new(commands).parser().Model, func(node kong.Visitable, next kong.Next) error {
		flag, ok := node.(*kong.Flag)
		if !ok || flag.Name == "help" || flag.Name == "version" {
			return next(nil)
		}
		if strings.Join(flag.Envs, " ") != "COUNTERSIGN_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")) {
			withoutVariable = append(withoutVariable, flag.Name)
		}
		if !regexp.MustCompile("--" + flag.Name + "[ `]").MatchString(manual) {
			t.Errorf("docs/commands.md lacks --%s", flag.Name)
		}
		return next(nil)
	})
	assert.Equal(t, err, nil)
	// A forgotten variable must not decide what is paused, archived or verified, or what an API token may do.
	slices.Sort(withoutVariable)
	assert.Equal(t, strings.Join(slices.Compact(withoutVariable), " "), "archive before can expires reason server user")
}

func TestHelpIsAResultAndAMistakeIsNot(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	assert.Contains(t, sh.run("apply", "--help"), "--dry-run", "COUNTERSIGN_PRUNE")
	assert.Contains(t, sh.fails(exitUsage, "aply"), `did you mean "apply"`)
	assert.Contains(t, sh.fails(exitUsage, "audit", "export", "--format", "xml"), "csv", "xml")
	assert.Contains(t, sh.fails(exitFailed, "apply", "missing.yaml"), "missing.yaml")
	sh.untouched()
}

func TestAMistypedFolderIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	commands := []string{"export", "audit export", "audit verify", "token create bot", "user invite ops@example.com"}
	for _, command := range commands {
		assert.Contains(t, sh.fails(exitFailed, strings.Fields(command)...), "nothing is set up in "+sh.data)
	}
	sh.untouched()
}

func TestAFolderWhoseDatabaseHasMovedIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.apply("groups: [{name: finance}]")
	assert.Equal(t, os.Remove(filepath.Join(sh.data, "countersign.db")), nil)

	assert.Contains(t, sh.fails(exitFailed, "export"), "give --database if it is in PostgreSQL")
	dryRun := sh.start(strings.NewReader("groups: [{name: finance}]"), "apply", "-", "--dry-run")
	dryRun.exits(exitFailed)
	assert.Contains(t, dryRun.stderr.String(), "give --database if it is in PostgreSQL")
	assert.Contains(t, sh.fails(exitFailed, "move", "--database", "postgres://127.0.0.1/countersign"), "moved already")
}

func TestAMisplacedDatabaseURLIsRefusedWithoutItsPassword(t *testing.T) {
	const address = "postgres://countersign:s3cret@127.0.0.1/countersign"
	t.Chdir(t.TempDir())
	sh := newShell(t)
	asDataFolder := shell{t, address}.fails(exitFailed, "restore", "missing.backup")
	for want, got := range map[string]string{
		"give a database's URL to --database":                    asDataFolder,
		"unexpected argument postgres://countersign:…@127.0.0.1": sh.fails(exitUsage, "move", address),
		"countersign:…@127.0.0.1":                                sh.fails(exitFailed, "restore", address),
	} {
		assert.Contains(t, got, want)
		omits(t, got, "s3cret")
	}
	assert.Equal(t, len(assert.Must(os.ReadDir("."))), 0)
}

func TestAnEmptyDataFlagIsTheDefaultFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_DATA_HOME", home)
	shell{t, ""}.apply("groups: [{name: finance}]")
	assert.Contains(t, shell{t, filepath.Join(home, "countersign")}.run("export"), "finance")
}

func TestApplySaysWhatItChangesAndADryRunKeepsNothing(t *testing.T) {
	t.Parallel()
	sh, yaml := newShell(t), newBank(t).yaml()
	assert.Contains(t, sh.apply(yaml, "--dry-run"), "created  server bank",
		"bank: 1 of 3 tools held for approval, 2 passed", "nothing was changed")
	assert.Contains(t, sh.fails(exitFailed, "export"), "nothing is set up")
	assert.Contains(t, sh.apply(yaml), "created  agent bot", "Made 4 changes.")
	assert.Contains(t, sh.apply(yaml), "Nothing to change.")

	edit := strings.NewReplacer("first-secret", "second-secret", "name: bot,", "name: bot, rate_limit: 5,")
	edited := sh.apply(edit.Replace(yaml))
	assert.Contains(t, edited, "rate_limit: default → 5", "headers: a secret changed")
	exported := sh.run("export")
	omits(t, edited+exported, "first-secret", "second-secret")
	assert.Contains(t, sh.apply(exported, "--prune"), "Nothing to change.")
}

func TestApplyWarnsOfAGateThatNobodyCouldOpen(t *testing.T) {
	t.Parallel()
	yaml := newBank(t).yaml() + "policies:\n  - {name: two people, confirmation: four_eyes_required}\n"
	assert.Contains(t, newShell(t).apply(yaml), `warning: standard input:12: policy "two people"`)
}

func TestOnlyPruneRemoves(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.apply("groups: [{name: finance}, {name: legal}]")
	assert.Contains(t, sh.apply("groups: [{name: finance}]"), "Nothing to change.")
	assert.Contains(t, sh.apply("groups: [{name: finance}]", "--prune"), "deleted  group legal")
	omits(t, sh.run("export"), "legal")
}

func TestAChangedToolIsShownAsTextAndAcceptedByItsFingerprint(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	sh.apply(bank.yaml())
	bank.offer("pay", "Pays \u202eeciwt\u009b2J.")
	assert.Contains(t, sh.apply(bank.yaml()), "Nothing to change.")

	shown := sh.apply(bank.yaml(), "--refresh", "--dry-run")
	assert.Contains(t, shown, "tool pay (changed)", `-  "description": "Pays."`, "U+202E", "1 withheld")
	omits(t, shown, "\u202e", "\u009b")
	flags := strings.Fields(regexp.MustCompile(`apply again with (.*)`).FindStringSubmatch(shown)[1])
	accepted := sh.apply(bank.yaml(), flags...)
	assert.Contains(t, accepted, "accepted catalog bank: tool pay changed")
	omits(t, accepted, "withheld")
}

func TestCommandsKeepToTheirTenant(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	const acme = "tenant: acme\nusers: [{email: acme@example.com, role: admin}]\n" +
		"agents: [{name: robot, user: acme@example.com}]"
	assert.Contains(t, sh.apply(acme), "created  tenant acme")
	assert.Contains(t, sh.run("export"), "robot") // the only tenant needs no name
	sh.apply("groups: [{name: finance}]")

	assert.Contains(t, sh.fails(exitFailed, "token", "create", "robot"), `no agent named "robot"`)
	token := sh.run("token", "create", "Robot", "--tenant", "ACME")
	if !regexp.MustCompile(`^cs_\w+\n$`).MatchString(token) {
		t.Errorf("printed %q, want a token alone", token)
	}
	assert.Contains(t, sh.run("user", "invite", " Acme@Example.com"), "http://localhost:8080/invite/")
	assert.Contains(t,
		sh.run("audit", "export", "--tenant", "acme", "--format", "jsonl"), `"token.created"`, `"userId":"cli:`)
	omits(t, sh.run("audit", "export"), "robot")
	assert.Contains(t, sh.run("audit", "verify"), "the log of acme", "the log of default")
	assert.Contains(t, sh.fails(exitFailed, "audit", "verify", "--tenant", "acne"), `no tenant named "acne"`)

	misplaced := sh.start(strings.NewReader("groups: []"), "apply", "-", "--prune", "--tenant", "acme")
	misplaced.exits(exitFailed)
	assert.Contains(t, sh.run("export"), "finance")
}

func TestAnInterruptEndsAWaitForInput(t *testing.T) {
	t.Parallel()
	silent, w := io.Pipe()
	defer w.Close()
	apply := newShell(t).start(silent, "apply", "-")
	apply.interrupt()
	apply.exits(exitFailed)
	assert.Contains(t, apply.stderr.String(), "interrupted")
}

func TestAFirstApplyThatChangesNothingLeavesNothing(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	sh := shell{t, filepath.Join(root, "new", "data")}
	for yaml, cause := range map[string]string{
		"agents: [{name: bot, user: nobody@example.com}]":             "nobody@example.com",
		"servers: [{name: gone, command: [./no-such-program]}]":       "its tools cannot be read",
		"servers: [{name: files, command: [cat, '" + sh.data + "']}]": "would expose the gateway's data folder",
	} {
		j := sh.start(strings.NewReader(yaml), "apply", "-")
		j.exits(exitFailed)
		assert.Contains(t, j.stderr.String(), cause)
		assert.Equal(t, len(assert.Must(os.ReadDir(root))), 0)
	}
	assert.Contains(t, sh.apply("groups: [{name: finance}]", "--dry-run"), "finance")
	assert.Equal(t, len(assert.Must(os.ReadDir(root))), 0)

	shell{t, root}.start(strings.NewReader("agents: [{name: bot}]"), "apply", "-").exits(exitFailed)
	assert.Equal(t, len(assert.Must(os.ReadDir(root))), 0) // a folder that was there stays
}
