package guard

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// This file recognises images, sound and video, and checks the text in the metadata of PNG and JPEG files. Pixels and
// sound samples are never searched: among millions of them, some always match by chance.

const pngSignature = "\x89PNG\r\n\x1a\n"

// mediaSignatures begin the other formats of images, sound and video. A question mark stands for any byte, and
// is never the first.
var mediaSignatures = []string{
	"GIF87a", "GIF89a", "BM????\x00\x00\x00\x00", "II*\x00", "MM\x00*", "\x00\x00\x01\x00?\x00", "\x00\x00??ftyp",
	"RIFF????WEBP", "RIFF????WAVE", "RIFF????AVI ", "FORM????AIF", "\x1aE\xdf\xa3",
	"fLaC\x00", "fLaC\x80", "OggS\x00", "ID3\x02", "ID3\x03", "ID3\x04",
}

func isPNG(data []byte) bool { return hasSignature(data, pngSignature) }

func isJPEG(data []byte) bool { return hasSignature(data, "\xff\xd8\xff") }

// isMedia reports whether data begins like an image, a sound or a video.
func isMedia(data []byte) bool {
	if len(data) == 0 {
		return false
	}
	begins := func(signature string) bool { return signature[0] == data[0] && hasSignature(data, signature) }
	return isPNG(data) || isJPEG(data) || slices.ContainsFunc(mediaSignatures, begins)
}

// hasSignature reports whether data begins with a signature, in which a question mark stands for any byte.
func hasSignature(data []byte, signature string) bool {
	if len(data) < len(signature) {
		return false
	}
	for i := range len(signature) {
		if signature[i] != '?' && signature[i] != data[i] {
			return false
		}
	}
	return true
}

// checkPNG returns the image without the text chunks that hold a finding. What is left is a valid image.
func (p *pass) checkPNG(data []byte, visit func(file *node)) []byte {
	const overhead = 12 // a chunk's length, type and checksum
	kept := [][]byte{data[:len(pngSignature)]}
	rest := data[len(pngSignature):]
	for len(rest) >= overhead {
		length := int64(binary.BigEndian.Uint32(rest)) + overhead
		if length > int64(len(rest)) {
			break
		}
		chunk := rest[:length]
		kind := string(rest[4:8])
		rest = rest[length:]
		hasText := kind == "tEXt" || kind == "iTXt" || kind == "eXIf"
		if !hasText || !p.findsInBinary(chunk[8:len(chunk)-4], visit) {
			kept = append(kept, chunk)
		}
		if kind == "IEND" {
			break
		}
	}
	if !p.findsInBinary(rest, visit) {
		kept = append(kept, rest)
	}
	return bytes.Join(kept, nil)
}

// checkJPEG returns the image without the comments and EXIF or XMP segments that hold a finding.
func (p *pass) checkJPEG(data []byte, visit func(file *node)) []byte {
	// These are the markers of JPEG segments.
	const (
		exifOrXMP   = 0xe1
		iptc        = 0xed
		comment     = 0xfe
		startOfScan = 0xda
	)
	kept := [][]byte{data[:2]}
	rest := data[2:]
	for len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan {
		length := int(binary.BigEndian.Uint16(rest[2:])) + 2
		if length < 4 || length > len(rest) {
			break
		}
		segment := rest[:length]
		marker := rest[1]
		rest = rest[length:]
		hasText := marker == exifOrXMP || marker == iptc || marker == comment
		if !hasText || !p.findsInBinary(segment[4:], visit) {
			kept = append(kept, segment)
		}
	}
	return bytes.Join(append(kept, rest), nil)
}
