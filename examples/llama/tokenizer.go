package main

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// boundary is the token that starts a text, and ends one.
	boundary = 1
	// firstByte is the first of the 256 tokens for single bytes.
	firstByte = 3

	maxTokenBytes     = 1024
	maxTokenizerBytes = 64 << 20
)

// tokenizer turns text into tokens by byte pair encoding.
type tokenizer struct {
	pieces  []string
	scores  []float32
	tokens  map[string]int32
	longest int // of the pieces
}

func (t *tokenizer) add(piece string, score float32) {
	if t.tokens == nil {
		t.tokens = map[string]int32{}
	}
	if _, known := t.tokens[piece]; !known && len(t.pieces) >= firstByte { // so that no text becomes a boundary
		t.tokens[piece] = int32(len(t.pieces))
	}
	t.pieces, t.scores, t.longest = append(t.pieces, piece), append(t.scores, score), max(t.longest, len(piece))
}

// asciiTokenizer has a token for each printable character of ASCII.
func asciiTokenizer() *tokenizer {
	t := new(tokenizer)
	for range firstByte {
		t.add("", 0)
	}
	for c := ' '; c <= '~'; c++ {
		t.add(string(c), 0)
	}
	return t
}

func readTokenizer(path string) (*tokenizer, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTokenizerBytes+1))
	if err != nil {
		return nil, err
	}
	t, err := parseTokenizer(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a tokenizer in llama2.c's format: %w", path, err)
	}
	return t, nil
}

func parseTokenizer(data []byte) (*tokenizer, error) {
	switch {
	case len(data) > maxTokenizerBytes:
		return nil, fmt.Errorf("it has more than %d bytes", maxTokenizerBytes)
	case len(data) < 4:
		return nil, errors.New("it is truncated within its header")
	}
	t, longest := new(tokenizer), binary.LittleEndian.Uint32(data)
	if longest > maxTokenBytes {
		return nil, fmt.Errorf("by its header, its longest token has %d bytes, and the most is %d", longest, maxTokenBytes)
	}
	for data = data[4:]; len(data) > 0; {
		if len(data) < 8 {
			return nil, fmt.Errorf("it is truncated within token %d", len(t.pieces))
		}
		score, length := math.Float32frombits(binary.LittleEndian.Uint32(data)), binary.LittleEndian.Uint32(data[4:])
		switch data = data[8:]; {
		case length > longest:
			return nil, fmt.Errorf("token %d has %d bytes, and by its header the longest has %d", len(t.pieces), length, longest)
		case int(length) > len(data):
			return nil, fmt.Errorf("it is truncated within token %d", len(t.pieces))
		case len(t.pieces) == maxVocabulary:
			return nil, fmt.Errorf("it has more than %d tokens", maxVocabulary)
		}
		t.add(string(data[:length]), score)
		data = data[length:]
	}
	return t, nil
}

// encode returns the tokens of a text, behind a boundary.
func (t *tokenizer) encode(text string) ([]int32, error) {
	if text != "" {
		text = " " + text
	}
	var tokens []int32
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		character := text[:size]
		text = text[size:]
		if token, ok := t.tokens[character]; ok {
			tokens = append(tokens, token)
			continue
		}
		for _, b := range []byte(character) {
			token, ok := t.tokens[fmt.Sprintf("<0x%02X>", b)]
			if !ok {
				return nil, fmt.Errorf("the tokenizer has no token for %q", r)
			}
			tokens = append(tokens, token)
		}
	}
	return append([]int32{boundary}, t.merge(tokens)...), nil
}

// merge keeps joining the neighbours whose joined token scores best, and of those the first.
func (t *tokenizer) merge(tokens []int32) (merged []int32) {
	const gone = -1
	var candidates pairs
	previous, next := make([]int, len(tokens)+1), make([]int, len(tokens))
	consider := func(left int) {
		if left < 0 || next[left] == len(tokens) {
			return
		}
		a, b := tokens[left], tokens[next[left]]
		if joined, ok := t.tokens[t.pieces[a]+t.pieces[b]]; ok {
			heap.Push(&candidates, pair{t.scores[joined], left, a, b, joined})
		}
	}
	for i := range tokens {
		previous[i], next[i] = i-1, i+1
		consider(i)
	}
	for len(candidates) > 0 {
		p := heap.Pop(&candidates).(pair)
		right := next[p.left]
		if tokens[p.left] != p.a || right == len(tokens) || tokens[right] != p.b {
			continue // one of the two has been joined with another since
		}
		tokens[p.left], tokens[right] = p.joined, gone
		next[p.left], previous[next[right]] = next[right], p.left
		consider(previous[p.left])
		consider(p.left)
	}
	for i := 0; i < len(tokens); i = next[i] {
		merged = append(merged, tokens[i])
	}
	return merged
}

// pair is the token a, at the place left, and the token b behind it.
type pair struct {
	score        float32
	left         int
	a, b, joined int32
}

// pairs is a heap.Interface with the best on top.
type pairs []pair

func (p *pairs) Len() int { return len(*p) }

func (p *pairs) Less(i, j int) bool {
	return cmp.Or(cmp.Compare((*p)[j].score, (*p)[i].score), cmp.Compare((*p)[i].left, (*p)[j].left)) < 0
}

func (p *pairs) Swap(i, j int) { (*p)[i], (*p)[j] = (*p)[j], (*p)[i] }

func (p *pairs) Push(x any) { *p = append(*p, x.(pair)) }

func (p *pairs) Pop() any {
	last := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	return last
}

// decode returns the text of a token that follows another. It leaves out control characters, which a terminal would act on.
func (t *tokenizer) decode(previous, token int32) string {
	piece := t.pieces[token]
	if previous == boundary {
		piece = strings.TrimPrefix(piece, " ")
	}
	if digits, ok := strings.CutPrefix(piece, "<0x"); ok && len(digits) == len("00>") && digits[2] == '>' {
		if b, err := strconv.ParseUint(digits[:2], 16, 8); err == nil {
			piece = string([]byte{byte(b)})
		}
	}
	if len(piece) == 1 && piece[0] < utf8.RuneSelf && unicode.IsControl(rune(piece[0])) && !unicode.IsSpace(rune(piece[0])) {
		return ""
	}
	return piece
}
