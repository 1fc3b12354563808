package policy

import (
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// This file says what a condition reads and which names it mentions, without evaluating it.
// The answers come from the condition's syntax tree, so spacing, quoting and comments make no difference.

// references is all that a condition refers to. It is empty for a condition that cannot be parsed.
type references struct {
	arguments []Argument
	// readsAllArguments is whether it uses args in another way than to name one argument, as size(args) does.
	readsAllArguments bool
	// requesterFacts are the fields of requester that it reads, such as "groups".
	requesterFacts []string
	requesterNames []RequesterName
	// texts are its string literals.
	texts []string
	// keys are its field names and all of its literals: whatever it could look up in a map by itself.
	keys []string
}

// A RequesterName is a name that a condition compares with a fact about the requester,
// as in requester.agent == "deployer" or "sre" in requester.groups.
type RequesterName struct {
	// Fact is "user", "agent", "role" or "groups".
	Fact string
	Name string
}

// Arguments returns the top-level arguments that a condition reads.
func Arguments(condition string) []Argument { return referencesOf(condition).arguments }

// ReadsArguments reports whether a condition uses args in any way.
func ReadsArguments(condition string) bool {
	found := referencesOf(condition)
	return found.readsAllArguments || len(found.arguments) > 0
}

// ReadsRequester reports whether a condition reads a fact about the requester: "user", "agent", "role" or "groups".
func ReadsRequester(condition, fact string) bool {
	return slices.Contains(referencesOf(condition).requesterFacts, fact)
}

// RequesterNames returns the names that a condition compares with facts about the requester, from left to right.
func RequesterNames(condition string) []RequesterName { return referencesOf(condition).requesterNames }

// Mentions reports whether a condition has the name as a string literal, in any letter case.
func Mentions(condition, name string) bool {
	isName := func(text string) bool { return strings.EqualFold(text, name) }
	return name != "" && slices.ContainsFunc(referencesOf(condition).texts, isName)
}

// An Argument is a top-level argument that a condition reads.
type Argument struct {
	Name string
	// Optional is whether the condition asks if it is present, as in has(args.limit).
	Optional bool
}

// Undeclared returns the arguments that a condition needs and that a tool does not declare.
// On a call without them, the condition cannot be evaluated.
func Undeclared(condition string, declares func(argument string) bool) []string {
	if condition == "" {
		return nil
	}
	return compiled(condition).undeclared(declares)
}

func (c *Condition) undeclared(declares func(argument string) bool) []string {
	var names []string
	for _, argument := range c.arguments {
		if !argument.Optional && !declares(argument.Name) {
			names = append(names, argument.Name)
		}
	}
	return names
}

func referencesOf(condition string) references {
	if condition == "" {
		return references{}
	}
	return compiled(condition).references
}

// findReferences parses a condition and visits every node of its syntax tree.
func findReferences(source string) references {
	var found references
	env, err := environment()
	if err != nil {
		return found
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return found
	}
	var usesOfArgs, usesByName int
	for _, node := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.AllMatcher()) {
		if isArgs(node) {
			usesOfArgs++
		}
		if argument, ok := argumentAt(node); ok {
			usesByName++
			found.addArgument(argument)
		}
		if fact, ok := requesterFactAt(node); ok {
			found.requesterFacts = append(found.requesterFacts, fact)
		}
		found.requesterNames = append(found.requesterNames, requesterNamesAt(node)...)
		if text, ok := node.AsLiteral().(types.String); ok {
			found.texts = append(found.texts, string(text))
		}
		if node.Kind() == ast.LiteralKind {
			found.keys = append(found.keys, fmt.Sprint(node.AsLiteral().Value()))
		}
		if node.Kind() == ast.SelectKind {
			found.keys = append(found.keys, node.AsSelect().FieldName())
		}
	}
	found.readsAllArguments = usesOfArgs > usesByName
	return found
}

// addArgument lists each argument once. It is optional if the condition asks anywhere whether it is present.
func (r *references) addArgument(argument Argument) {
	i := slices.IndexFunc(r.arguments, func(a Argument) bool { return a.Name == argument.Name })
	if i < 0 {
		r.arguments = append(r.arguments, argument)
	} else if argument.Optional {
		r.arguments[i].Optional = true
	}
}

// argumentAt recognizes args.name, args["name"], has(args.name) and "name" in args.
func argumentAt(node ast.Expr) (Argument, bool) {
	if node.Kind() == ast.SelectKind {
		selection := node.AsSelect()
		return Argument{Name: selection.FieldName(), Optional: selection.IsTestOnly()}, isArgs(selectedFrom(selection))
	}
	if node.Kind() != ast.CallKind {
		return Argument{}, false
	}
	operands := node.AsCall().Args()
	switch node.AsCall().FunctionName() {
	case operators.Index:
		name, isText := operands[1].AsLiteral().(types.String)
		return Argument{Name: string(name)}, isText && isArgs(operands[0])
	case strictName(operators.In):
		name, isText := operands[0].AsLiteral().(types.String)
		return Argument{Name: string(name), Optional: true}, isText && isArgs(operands[1])
	default:
		return Argument{}, false
	}
}

// isArgs recognizes args, also with the dot that CEL allows before a global name.
func isArgs(node ast.Expr) bool { return strings.TrimPrefix(node.AsIdent(), ".") == "args" }

// requesterFactAt recognizes requester.name, also with the dot that CEL allows before a global name.
func requesterFactAt(node ast.Expr) (fact string, ok bool) {
	if node.Kind() != ast.SelectKind {
		return "", false
	}
	selection := node.AsSelect()
	return selection.FieldName(), strings.TrimPrefix(selection.Operand().AsIdent(), ".") == "requester"
}

// requesterNamesAt recognizes ==, != and in, with a fact about the requester on one side,
// and a string or a list of strings on the other.
func requesterNamesAt(node ast.Expr) []RequesterName {
	switch node.AsCall().FunctionName() {
	case strictName(operators.Equals), strictName(operators.NotEquals), strictName(operators.In):
		sides := node.AsCall().Args()
		return append(namesComparedWith(sides[0], sides[1]), namesComparedWith(sides[1], sides[0])...)
	default:
		return nil
	}
}

// namesComparedWith returns the strings on the other side of a comparison, if this side is a fact about the requester.
func namesComparedWith(side, other ast.Expr) []RequesterName {
	fact, ok := requesterFactAt(side)
	if !ok {
		return nil
	}
	values := []ast.Expr{other}
	if other.Kind() == ast.ListKind {
		values = other.AsList().Elements()
	}
	var names []RequesterName
	for _, value := range values {
		if text, ok := value.AsLiteral().(types.String); ok {
			names = append(names, RequesterName{Fact: fact, Name: string(text)})
		}
	}
	return names
}
