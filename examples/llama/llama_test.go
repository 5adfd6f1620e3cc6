package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/sched"
)

func command(t *testing.T, args ...string) (string, error) {
	o, err := parseFlags(args, flag.ContinueOnError)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = run(t.Context(), gpu.Auto(), o, &out, io.Discard)
	return out.String(), err
}

func encoded(t *testing.T, values ...any) (data []byte) {
	for _, v := range values {
		var err error
		data, err = binary.Append(data, binary.LittleEndian, v)
		require.NoError(t, err)
	}
	return data
}

func fileOf(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file.bin")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// The later a piece, the better it scores.
var pieces = []string{" ", "a", "b", "c", " a", "ab", "bc", "aa", "abc"}

const firstPiece = firstByte + 256

func tokenizerFile(t *testing.T) []byte {
	data, all := encoded(t, int32(6)), []string{"<unk>", "\n<s>\n", "\n</s>\n"}
	for b := range 256 {
		all = append(all, fmt.Sprintf("<0x%02X>", b))
	}
	for i, piece := range append(all, pieces...) {
		data = append(data, encoded(t, float32(i), int32(len(piece)), []byte(piece))...)
	}
	return data
}

// modelFile is a model with no attention and no feed-forward, whose classifier always picks the next token in a cycle of four.
func modelFile(t *testing.T, cycle [4]int) []byte {
	const dim, hidden, sequence = 4, 3, 20
	vocabulary := firstPiece + len(pieces)
	embeddings, classifier, ones := make([]float32, vocabulary*dim), make([]float32, vocabulary*dim), []float32{1, 1, 1, 1}
	for i, token := range cycle {
		embeddings[token*dim+i], classifier[cycle[(i+1)%4]*dim+i] = 1, 1
	}
	return encoded(t, []int32{dim, hidden, 1, 1, 1, -int32(vocabulary), sequence}, embeddings, ones, make([]float32, 4*dim*dim), ones,
		make([]float32, 3*dim*hidden), ones, make([]float32, sequence*dim), classifier)
}

func TestTheTextIsThePromptAndWhatFollows(t *testing.T) {
	words := fileOf(t, tokenizerFile(t))
	endless := fileOf(t, modelFile(t, [4]int{firstPiece + 2, firstPiece + 3, firstByte + '!', firstByte + 0x1b}))
	ending := fileOf(t, modelFile(t, [4]int{boundary, firstPiece + 4, firstPiece + 2, firstPiece + 3}))
	for want, args := range map[string][]string{
		"é bc!b\n":                      {"-model", endless, "-prompt", "é b", "-steps", "9"},
		"bc!bc!bc!bc!bc!\n":             {"-model", endless, "-prompt", "b", "-steps", "1000", "-half"},
		"abc\n":                         {"-model", ending},
		strings.Repeat("c ", 9) + "c\n": {"-model", ending, "-prompt", strings.Repeat("c ", 9) + "c"},
	} {
		got, err := command(t, append(args, "-tokenizer", words, "-temperature", "0")...)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestEncodingJoinsTheBestPairFirst(t *testing.T) {
	words, err := parseTokenizer(tokenizerFile(t))
	require.NoError(t, err)
	for text, want := range map[string]string{
		"": "", "a": " a", "abc": " |abc", "cab": " |c|ab", "caaa": " |c|aa|a", "aab": " |aa|b", "\xffé": " |<0xFF>|<0xC3>|<0xA9>",
	} {
		tokens, err := words.encode(text)
		require.NoError(t, err)
		var got []string
		for _, token := range tokens[1:] {
			got = append(got, words.pieces[token])
		}
		assert.Equal(t, want, strings.Join(got, "|"))
	}
}

// BRAID_TEST_STORIES names a folder with tinyllamas' stories260K.bin and tok512.bin, and the text that llama2.c publishes for them.
func TestATrainedModelGivesItsPublishedText(t *testing.T) {
	dir := os.Getenv("BRAID_TEST_STORIES")
	if dir == "" {
		t.Skip("BRAID_TEST_STORIES is not set")
	}
	want, err := os.ReadFile(filepath.Join(dir, "greedy-200.txt"))
	require.NoError(t, err)
	for _, prompt := range []string{"", "Once upon a time, there was"} {
		got, err := command(t, "-model", filepath.Join(dir, "stories260K.bin"), "-tokenizer", filepath.Join(dir, "tok512.bin"),
			"-steps", "200", "-temperature", "0", "-prompt", prompt)
		require.NoError(t, err)
		assert.Equal(t, string(want), got)
	}
}

func TestASeedMakesTheRandomModelRepeat(t *testing.T) {
	var texts []string
	for _, seed := range []string{"1", "1", "2"} {
		text, err := command(t, "-prompt", "Hi", "-steps", "8", "-seed", seed)
		require.NoError(t, err)
		require.Regexp(t, "^Hi[ -~]*\n$", text)
		texts = append(texts, text)
	}
	assert.Equal(t, texts[0], texts[1])
	assert.NotEqual(t, texts[0], texts[2])
}

func TestBadInputNamesItsCause(t *testing.T) {
	model, words := modelFile(t, [4]int{3, 4, 5, 6}), tokenizerFile(t)
	changed := func(data []byte, word int, value any) []byte {
		return slices.Concat(data[:4*word], encoded(t, value), data[4*word+4:])
	}
	files := func(model, words []byte, more ...string) []string {
		return append(more, "-model", fileOf(t, model), "-tokenizer", fileOf(t, words))
	}
	for want, args := range map[string][]string{
		"format of float32: it is truncated within its header": files(model[:27], words),
		"it is truncated: it has":                              files(model[:len(model)-1], words),
		"its header calls for only":                            files(append(slices.Clone(model), 0), words),
		"its dim is 2147483647":                                files(changed(model, 0, int32(math.MaxInt32)), words),
		"its number of heads is 0":                             files(changed(model, 3, int32(0)), words),
		"each of 3 heads an even size":                         files(changed(model, 3, int32(3)), words),
		"its vocabulary size is 2147483648":                    files(changed(model, 5, int32(math.MinInt32)), words),
		"a weight that is not finite":                          files(changed(model, 7, float32(math.NaN())), words),
		"too large for 16 bits":                                files(changed(model, 7, float32(1e6)), words, "-half"),
		"is not a model":                                       files(words, model),
		"is not a tokenizer":                                   files(model, model),
		"truncated within token 267":                           files(model, words[:len(words)-1]),
		"the tokenizer has 267 tokens, and the model 268":      files(model, words[:len(words)-11]),
		"its longest token has 4294967295 bytes":               files(model, changed(words, 0, int32(-1))),
		"it has 21 tokens, and there are only 20 steps":        files(model, words, "-prompt", strings.Repeat("c", 20)),
		"it has 1000000 bytes":                                 files(model, words, "-prompt", strings.Repeat("c", 1e6)),
		"no such file":                                         {"-model", filepath.Join(t.TempDir(), "absent"), "-tokenizer", "absent"},
		"give both":                                            {"-model", "model.bin"},
		"no token for 'é'":                                     {"-prompt", "é"},
		"the number of steps is 0":                             {"-steps", "0"},
		"the temperature is NaN":                               {"-temperature", "NaN"},
		"put a prompt in quotes":                               {"-prompt", "Once", "upon"},
	} {
		text, err := command(t, args...)
		require.ErrorContains(t, err, want)
		assert.Empty(t, text)
	}
}

func post(ctx context.Context, url, body string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/generate", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Close = true
	return http.DefaultClient.Do(r)
}

func fetch(ctx context.Context, url, body string) (status int, text string, err error) {
	response, err := post(ctx, url, body)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	all, err := io.ReadAll(response.Body)
	return response.StatusCode, string(all), err
}

func TestRequestsThatShareStepsGetTheTextsThatTheyGetAlone(t *testing.T) {
	o, err := parseFlags([]string{"-serve", "-addr", "127.0.0.1:0", "-slots", "3", "-steps", "12"}, flag.ContinueOnError)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	notes, w := io.Pipe()
	var server, clients errgroup.Group
	server.Go(func() error {
		defer w.Close()
		return run(ctx, gpu.Auto(), o, io.Discard, w)
	})
	line, err := bufio.NewReader(notes).ReadString('\n')
	require.NoError(t, err)
	url, _, _ := strings.Cut(strings.TrimPrefix(line, "Listening on "), ",")

	alone, together := make([]string, 8), make([]string, 8)
	ask := func(i int, into []string) (err error) {
		_, into[i], err = fetch(ctx, url, fmt.Sprintf(`{"prompt": "<%d>", "steps": %d, "seed": %[2]d}`, i, 5+i))
		return err
	}
	for i := range alone {
		require.NoError(t, ask(i, alone))
		require.Regexp(t, fmt.Sprintf("^<%d>.*\n$", i), alone[i])
	}
	for i := range together {
		clients.Go(func() error { return ask(i, together) })
	}
	require.NoError(t, clients.Wait())
	assert.Equal(t, alone, together)

	for body, want := range map[string]int{
		`{"steps": 13}`: 400, `{"promt": ""}`: 400, `{} {}`: 400, `{"prompt": "far too long a text"}`: 400, strings.Repeat(" ", 1<<20+1): 413,
	} {
		status, _, err := fetch(ctx, url, body)
		require.NoError(t, err)
		assert.Equal(t, want, status, "%.20s", body)
	}
	stop()
	require.NoError(t, server.Wait())
}

func TestTokensAreStreamedAndFailuresAreSeen(t *testing.T) {
	words, outcomes := asciiTokenizer(), make(chan error)
	batcher := sched.NewContinuousBatcher(func(ctx context.Context, batch []*sched.Sequence[job, int32]) error {
		batch[0].Emit(words.tokens["x"])
		select {
		case err := <-outcomes:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, sched.ContinuousConfig{Slots: 1, MaxQueue: 1})
	server := httptest.NewServer((&service{batcher, words, request{Steps: 9}}).handler())
	defer server.Close()
	defer batcher.Close()

	response, err := post(t.Context(), server.URL, "{}")
	require.NoError(t, err)
	defer response.Body.Close()
	first := make([]byte, 1)
	_, err = io.ReadFull(response.Body, first)
	require.NoError(t, err)
	assert.Equal(t, "x", string(first), "while its step has not ended")

	_, err = batcher.Submit(t.Context(), job{})
	require.NoError(t, err)
	status, _, err := fetch(t.Context(), server.URL, "{}")
	require.NoError(t, err)
	assert.Equal(t, http.StatusServiceUnavailable, status)

	outcomes <- gpu.ErrDeviceLost
	_, err = io.ReadAll(response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
