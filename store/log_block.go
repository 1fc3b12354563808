package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// This file is the format of a packed block.
//
// A block is one zstd frame with a line for each record. A line is its record without the start that appendLink writes.
// Hashes do not compress, and can be worked out again. So only two are stored: the one before the block, and its last.

// maxBlockText keeps an altered block from taking all memory. A block with more text is not packed.
const maxBlockText = 64 << 20

// The options are constant and valid, so neither constructor fails.
var (
	blockEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10))
		return encoder
	})
	blockDecoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlockText))
		return decoder
	})
)

// packBlock packs the records of a block. It reports false unless they are all there and form a chain. Records that
// have been altered must stay as they are: unpacking would give them new hashes that match.
func packBlock(tenantID string, block int64, rows []ListEventsRow) (EventBlock, bool) {
	first := firstSeqOf(block)
	if int64(len(rows)) != lastSeqOf(block)-first+1 {
		return EventBlock{}, false
	}
	packed := EventBlock{TenantID: tenantID, Block: block, PrevHash: prevHashIn(rows[0].Record)}
	size := 0
	for _, row := range rows {
		size += len(row.Record)
	}
	if size > maxBlockText || len(packed.PrevHash) != sha256.Size {
		return EventBlock{}, false
	}

	text := make([]byte, 0, size)
	hash := [sha256.Size]byte(packed.PrevHash)
	var link, record []byte
	for i, row := range rows {
		link = appendLink(link[:0], first+int64(i), hash[:])
		record = append(record[:0], row.Record...)
		hash = sha256.Sum256(record)
		line, follows := bytes.CutPrefix(record, link)
		if !follows || row.Seq != first+int64(i) || !bytes.Equal(row.Hash, hash[:]) || bytes.IndexByte(line, '\n') >= 0 {
			return EventBlock{}, false
		}
		text = append(text, line...)
		text = append(text, '\n')
	}
	packed.LastHash = hash[:]
	packed.Packed = blockEncoder().EncodeAll(text, nil)
	return packed, true
}

// prevHashIn returns the hash that a record names as the one before it, or as much of it as can be read.
func prevHashIn(record string) []byte {
	_, rest, _ := strings.Cut(record, `"prevHash":"`)
	digits, _, _ := strings.Cut(rest, `"`)
	hash, _ := hex.DecodeString(digits)
	return hash
}

// unpackBlock returns a block's records. If they do not lead to its last hash, nothing can tell which of them was
// altered, and every row has only its Seq.
func unpackBlock(b EventBlock) []ListEventsRow {
	first := firstSeqOf(b.Block)
	rows := make([]ListEventsRow, lastSeqOf(b.Block)-first+1)
	if !restoreRecords(rows, b) {
		clear(rows)
	}
	for i := range rows {
		rows[i].Seq = first + int64(i)
	}
	return rows
}

// restoreRecords fills in the Record and the Hash of each row, and reports whether the block is unaltered.
func restoreRecords(rows []ListEventsRow, b EventBlock) bool {
	text, err := blockDecoder().DecodeAll(b.Packed, nil)
	if err != nil {
		return false
	}
	hashes := make([]byte, 0, len(rows)*sha256.Size)
	previous := b.PrevHash
	var line, record []byte
	for i := range rows {
		line, text, _ = bytes.Cut(text, []byte("\n"))
		record = appendLink(record[:0], firstSeqOf(b.Block)+int64(i), previous)
		record = append(record, line...)
		hash := sha256.Sum256(record)
		hashes = append(hashes, hash[:]...)
		previous = hashes[len(hashes)-sha256.Size : len(hashes) : len(hashes)]
		rows[i] = ListEventsRow{Record: string(record), Hash: previous}
	}
	return len(text) == 0 && bytes.Equal(previous, b.LastHash)
}
