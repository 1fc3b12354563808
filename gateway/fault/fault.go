// Package fault is the errors that the product explains to people and agents.
// Any other error is internal: it is logged, and its text is not shown.
package fault

import (
	"errors"
	"fmt"
)

// A Code is a kind of failure.
type Code int

// The kinds of failure.
const (
	Internal        Code = iota
	Invalid              // the input is wrong
	NotFound             // it does not exist, or the caller may not know that it does
	Unauthenticated      // no valid credential
	Forbidden            // the caller may not do this
	StepUp               // allowed after a fresh passkey or code
	Conflict             // things have moved on since the caller looked
	Throttled            // past a limit
	Unavailable          // something that this depends on does not answer
)

// Error is a failure whose message is safe to show.
type Error struct {
	Code    Code
	Message string
	// Field names the form field at fault, if one is.
	Field string
}

func (e *Error) Error() string { return e.Message }

// New returns an Error with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// On returns the same error, tied to a form field.
func (e *Error) On(field string) *Error {
	return &Error{Code: e.Code, Message: e.Message, Field: field}
}

// CodeOf returns the code of the Error in err's chain, or Internal.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Internal
}
