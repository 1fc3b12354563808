// Countersign holds an agent's risky MCP tool calls until a person approves them.
//
// This package is the commands and their wiring. The rules are in the gateway's packages.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/upstream/sandbox"
	"github.com/countersign-mcp/countersign/store"
)

// Exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
	exitDrift  = 3
)

// resolver looks names up behind a proxy. It is nil, for the system's, except in tests.
var resolver *net.Resolver

// commands is the command line, as kong reads it. Kong calls the Run method of the command that was chosen.
type commands struct {
	globals

	Serve  serveCommand  `cmd:"" help:"Run the gateway and the console."`
	Demo   demoCommand   `cmd:"" help:"Try it on a scratch folder, with a sample server and agent."`
	Apply  applyCommand  `cmd:"" help:"Create or update what a YAML file describes, all or nothing."`
	Lock   lockCommand   `cmd:"" help:"Save the tools of a file's servers beside it, for check."`
	Check  checkCommand  `cmd:"" help:"Validate a file and run its tests, with no server, secret or data folder."`
	Replay replayCommand `cmd:"" help:"Show what a file's policies would have done to recorded calls."`
	Export exportCommand `cmd:"" help:"Print the configuration as YAML that apply takes, without secrets."`
	User   struct {
		Invite  inviteCommand      `cmd:"" help:"Print a one-time link to enrol, or to recover an account."`
		Disable userDisableCommand `cmd:"" help:"End all access of a person and their agents."`
	} `cmd:"" help:"People."`
	Agent struct {
		Disable agentDisableCommand `cmd:"" help:"Refuse an agent's calls, and end its open requests and grants."`
	} `cmd:"" help:"Agents."`
	Token struct {
		Create tokenCommand       `cmd:"" help:"Print a new bearer token for an agent."`
		List   tokenListCommand   `cmd:"" help:"List an agent's tokens, without their values."`
		Revoke tokenRevokeCommand `cmd:"" help:"End a token, by its id or by its value."`
	} `cmd:"" help:"Agents' tokens."`
	APIToken apiTokenCommands `cmd:"" name:"api-token" help:"Tokens for the API."`

	Audit struct {
		Export     auditExportCommand     `cmd:"" help:"Print the audit log or the consent ledger."`
		Verify     auditVerifyCommand     `cmd:"" help:"Check the log, or with no data folder a receipt, export or archive."`
		Archive    auditArchiveCommand    `cmd:"" help:"Move old records into compressed, signed files. The ledger stays."`
		Checkpoint auditCheckpointCommand `cmd:"" help:"Print a signed checkpoint of the log, to keep elsewhere."`
		Key        auditKeyCommand        `cmd:"" help:"Print the public key that checks checkpoints, receipts and exports."`
		Receipt    auditReceiptCommand    `cmd:"" help:"Print the receipt for a consent."`
	} `cmd:"" help:"The audit log."`
	Pause   pauseCommand   `cmd:"" help:"Stop new calls to all servers, or to one."`
	Unpause unpauseCommand `cmd:"" help:"End a pause."`
	Key     keyCommands    `cmd:"" help:"The encryption key."`
	Backup  backupCommand  `cmd:"" help:"Write a consistent copy of the database and its key, also while serving."`
	Restore restoreCommand `cmd:"" help:"Put a backup in place. It ends every open request, grant and browser session."`
	Move    moveCommand    `cmd:"" help:"Move the data folder's SQLite database into the empty one that --database names."`
}

// globals are the flags of every command, and where it writes.
//
//nolint:lll // a struct tag cannot be wrapped
type globals struct {
	Data       string           `placeholder:"DIR" help:"The data folder (default: ${data})."`
	Database   string           `placeholder:"URL" help:"A PostgreSQL database, as postgres://…, in place of SQLite in the data folder."`
	Hide       []string         `type:"path" placeholder:"PATH" help:"Another file or folder to hide from stdio servers, beside the data folder and the keys."`
	ProxyHosts []string         `placeholder:"HOST" help:"Hosts that may be left to the proxy if they do not resolve here, such as login.example.com or *.example.com."`
	LogLevel   slog.Level       `default:"info" placeholder:"LEVEL" help:"Least level to log: debug, info, warn or error (default: ${default})."`
	LogFormat  string           `default:"text" enum:"text,json" help:"Log as text or json."`
	Version    kong.VersionFlag `env:"-" help:"Print the version."`

	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger
	progress       store.Progress
}

func main() {
	paceCollector()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// The arguments are copied, because run overwrites a secret among the original ones.
	var args []string
	for _, argument := range os.Args[1:] {
		args = append(args, strings.Clone(argument))
	}
	code := run(ctx, args, os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// run carries out one command line, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	cli := commands{globals: globals{stdin: stdin, stdout: stdout, stderr: stderr}}
	answered := false // by --help or --version
	parser := cli.parser(kong.Writers(stdout, stderr), kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "countersign: %s\nSee countersign --help.\n", printable(err))
		return exitUsage
	}

	sandbox.HideArgument(cli.Database) // it may hold a password
	cli.log = cli.newLogger()
	progress := newProgressLog(cli.log)
	cli.progress = progress.report
	err = network.UseProxy(network.ProxyOptions{Getenv: os.Getenv, Hosts: cli.ProxyHosts, Resolver: resolver})
	if err != nil {
		cli.log.Warn("requests that need the proxy will fail", "error", err)
	}
	err = command.Run(&cli.globals)
	progress.stop()
	if err != nil {
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		fmt.Fprintf(stderr, "countersign: %s\n", printable(err))
		if errors.Is(err, errDrift) {
			return exitDrift
		}
		return exitFailed
	}
	return 0
}

// parser returns the parser that fills c from the arguments and the COUNTERSIGN_* variables.
func (c *commands) parser(options ...kong.Option) *kong.Kong {
	return kong.Must(c, append(options,
		kong.Name("countersign"),
		kong.Description("Holds an agent's risky MCP tool calls until a person approves them."),
		kong.DefaultEnvars("COUNTERSIGN"),
		kong.Vars{"version": version(), "data": defaultDataFolder()}, limitDefaults(),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
	)...)
}

func (g *globals) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: g.LogLevel}
	if g.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(g.stderr, options))
	}
	return slog.New(slog.NewTextHandler(g.stderr, options))
}

// version is what the Go toolchain stamped into the binary: a tag, or a commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
