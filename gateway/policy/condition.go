package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

// costLimit stops a condition after roughly this many steps.
const costLimit = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(strictEquality(),
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("requester.user", cel.StringType),
		cel.Variable("requester.agent", cel.StringType),
		cel.Variable("requester.role", cel.StringType),
		cel.Variable("requester.groups", cel.ListType(cel.StringType)),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(),
	)...)
})

// A Condition is a compiled CEL expression over args and requester.
type Condition struct {
	source  string
	program cel.Program
	err     error
}

// CheckCondition returns what is wrong with a condition, or nil.
func CheckCondition(source string) error {
	_, err := compile(source)
	return err
}

// conditions keeps what has been compiled, since each change of configuration brings the same ones again.
var conditions sync.Map

func compiled(source string) *Condition {
	known, ok := conditions.Load(source)
	if !ok {
		program, err := compile(source)
		known, _ = conditions.LoadOrStore(source, &Condition{source: source, program: program, err: err})
	}
	return known.(*Condition)
}

func compile(source string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(first.Message, " (in container '')")
		return nil, fmt.Errorf("%s, at column %d", message, first.Location.Column()+1)
	}
	if result := ast.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("it gives a value of type %s, not true or false", result)
	}
	return env.Program(ast, cel.CostLimit(costLimit), strictCosts(), cel.EvalOptions(cel.OptOptimize))
}

func (c *Condition) holds(facts map[string]any) (bool, error) {
	if c.err != nil {
		return false, c.err
	}
	result, _, err := c.program.Eval(facts)
	if err != nil {
		return false, c.explain(err)
	}
	holds, ok := result.Value().(bool)
	if !ok {
		return false, errWrongType
	}
	return holds, nil
}

var (
	errWrongType = errors.New("an argument is not of the type or form that the condition needs")
	missingKey   = regexp.MustCompile(`^no such key: (.+)$`)
)

// explain gives the cause in words of our own, because CEL's may quote an argument's value.
func (c *Condition) explain(err error) error {
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		return errors.New("the arguments are too large for the condition to be evaluated")
	}
	for _, own := range []error{errInexact, errTwinKeys} {
		if errors.Is(err, own) {
			return own
		}
	}
	if key := missingKey.FindStringSubmatch(err.Error()); key != nil && strings.Contains(c.source, key[1]) {
		return fmt.Errorf("the argument %s is missing", key[1])
	}
	return errWrongType
}
