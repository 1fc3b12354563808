package toolresult

import (
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file words what an agent is told while an admin has paused its server.

// PauseText says what is paused and why, for the middle of a sentence. It does not name the admin.
func PauseText(paused approval.PausedError) string {
	return fmt.Sprintf("%v, with the reason “%s”", paused, paused.Pause.Reason)
}

// ServerPaused is for a call that a pause has stopped.
func ServerPaused(paused approval.PausedError, to Reader) wire.Object {
	const advice = "Tell your user, and do not try to get the same effect another way."
	r := paused.Request
	if r == nil {
		return failure("NOT RUN. The gateway refused this call: %s.\n"+
			"%s Calling again will not help until an admin ends the pause.", PauseText(paused), advice)
	}
	if r.State == approval.AwaitingInput {
		return failure("NOT RUN. The gateway cannot go on with this call: %s.\n"+
			"%s Once the pause has ended, it can go on until %s.", PauseText(paused), advice, formatTime(r.ExpiresAt))
	}
	kept := "Its approval is kept"
	if r.State == approval.Pending {
		kept = "Its request for approval at " + to.link(r.ID) + " stays open"
	}
	return failure("NOT RUN. The gateway cannot run this call now: %s.\n"+
		"%s until %s. %s Once the pause has ended, %s. If the call is no longer wanted, add cancel: true now.",
		PauseText(paused), kept, formatTime(r.ExpiresAt), advice, resume(r))
}

// PausedTask returns the task of a request that a pause keeps from going on. The task stays open.
func PausedTask(a approval.Answer, to Reader, paused approval.PausedError) wire.Object {
	task := Task(a, to)
	message := fmt.Sprintf("Paused: %s. %s", PauseText(paused), task.Text("statusMessage"))
	if a.State == approval.AwaitingInput {
		message = fmt.Sprintf("Paused: %s. The call has begun, and its next round is not sent yet.", PauseText(paused))
	}
	return task.With("statusMessage", wire.String(message))
}
