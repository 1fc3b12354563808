package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// ErrTooLarge reports an event that is larger than its reader's limit.
var ErrTooLarge = errors.New("the message is larger than the limit")

// EventReader reads messages from a stream of server-sent events.
type EventReader struct {
	lines   *bufio.Scanner
	limit   int
	started bool
	afterCR bool
	scanned int // how much of the unfinished line is known to hold no line end

	// LastID is the id of the latest whole event that had one.
	LastID string
	// Retry is how long the stream last asked its reader to wait before reconnecting.
	Retry time.Duration
}

// NewEventReader reads events of at most limit bytes from r.
func NewEventReader(r io.Reader, limit int) *EventReader {
	e := &EventReader{lines: bufio.NewScanner(r), limit: limit}
	e.lines.Buffer(make([]byte, 0, 1024), limit+len("data: \r\n"))
	e.lines.Split(e.splitLine)
	return e
}

// Next returns the data of the next message event, in a slice that the caller
// may keep. It skips comments, empty events and events of other types. At the
// end of the stream it returns io.EOF, dropping an event that was cut short.
func (e *EventReader) Next() ([]byte, error) {
	var data []byte
	isMessage, id := true, e.LastID
	for e.lines.Scan() {
		line := e.lines.Bytes()
		if !e.started {
			line, e.started = bytes.TrimPrefix(line, []byte("\uFEFF")), true
		}
		if len(line) == 0 {
			e.LastID = id
			if data = bytes.TrimSpace(data); isMessage && len(data) > 0 {
				return data, nil
			}
			data, isMessage = nil, true
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(data)+len(value) > e.limit {
				return nil, ErrTooLarge
			}
			data = append(append(data, value...), '\n')
		case "event":
			isMessage = len(value) == 0 || string(value) == "message"
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
	switch err := e.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, ErrTooLarge
	case err != nil:
		return nil, err
	}
	return nil, io.EOF
}

// splitLine ends a line at LF, CRLF or CR, without waiting to see what follows a CR.
func (e *EventReader) splitLine(data []byte, _ bool) (advance int, line []byte, err error) {
	start := 0
	if e.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, e.scanned)
	i := bytes.IndexAny(data[from:], "\r\n")
	if i < 0 {
		e.scanned = len(data)
		return 0, nil, nil
	}
	end := from + i
	e.afterCR, e.scanned = data[end] == '\r', 0
	return end + 1, data[start:end], nil
}

// WriteEvent writes m as one server-sent event.
func WriteEvent(w io.Writer, m *Message) error {
	for _, part := range [][]byte{[]byte("event: message\ndata: "), m.Encode(), []byte("\n\n")} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
