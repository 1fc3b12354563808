package policy

import (
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
)

// This file says whether a condition treats an agent specially because of its name.

const agentFact = "requester.agent"

// SinglesOut returns a function that reports whether a condition could treat an agent differently for having a name.
// It evaluates each test of the agent's name by itself, once with that name and once with none. A test that needs more
// than the name, such as an argument, counts as one that could.
func SinglesOut(condition string) func(name string) bool {
	tests, err := testsOfAgentName(condition)
	return func(name string) bool {
		return err != nil || slices.ContainsFunc(tests, func(test cel.Program) bool {
			named, _, namedErr := test.Eval(map[string]any{agentFact: name})
			nameless, _, namelessErr := test.Eval(map[string]any{agentFact: ""})
			return namedErr != nil || namelessErr != nil || named != nameless
		})
	}
}

// testsOfAgentName compiles each part of a condition that tests the agent's name.
func testsOfAgentName(condition string) ([]cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(condition)
	if len(issues.Errors()) > 0 {
		return nil, nil // it fails in the same way for every name
	}
	var tests []cel.Program
	tree := checked.NativeRep()
	for _, variable := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind)) {
		if variable.AsIdent() != agentFact {
			continue
		}
		test := ast.NewAST(enclosingTest(variable), tree.SourceInfo())
		program, err := env.PlanProgram(ast.NewCheckedAST(test, tree.TypeMap(), tree.ReferenceMap()))
		if err != nil {
			return nil, err
		}
		tests = append(tests, program)
	}
	return tests, nil
}

// enclosingTest returns the smallest expression around a node that is true or false, or else the whole condition.
func enclosingTest(node ast.NavigableExpr) ast.NavigableExpr {
	for !node.Type().IsExactType(types.BoolType) {
		parent, ok := node.Parent()
		if !ok {
			break
		}
		node = parent
	}
	return node
}
