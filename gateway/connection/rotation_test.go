package connection_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

func TestAConnectionAndAnAttemptOutlastARotationOfTheKey(t *testing.T) {
	f := newFixture(t)
	before := f.replica()
	before.connect()
	attempt := before.begin()

	f.DB = storetest.RotatedCopy(t, f.DB, f.Clock)
	after := f.replica()
	after.expectToken("access-1")
	assert.NoError(t, after.finishAt(attempt.Get("redirect_uri"), attempt, f.server.URL.Value))
	after.expectToken("access-2")
}
