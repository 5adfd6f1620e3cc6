package graph_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
)

func ExampleGraph_Mermaid() {
	x := make([]float32, 4)
	task := func(name string, use gpu.Access) *graph.Task {
		return graph.Host(name, func(context.Context) error { return nil }).Uses(use)
	}
	g := graph.New().Add(task("left", gpu.Mem(x[:2])), task("right", gpu.Mem(x[2:])), task("sum", gpu.In(gpu.Mem(x))))
	text, err := g.Mermaid()
	fmt.Println(text, err)
	// Output:
	// flowchart LR
	//   n0(["left"])
	//   n1(["right"])
	//   n2(["sum"])
	//   n0 --> n2
	//   n1 --> n2
	//  <nil>
}

func idle(name string) *graph.Task {
	return graph.Host(name, func(context.Context) error { return nil })
}

func TestNamesStayTextInPictures(t *testing.T) {
	g := graph.Group(idle("a \"quoted\" \\N <b>&amp;</b>\n%%{init}%% `x` \x1b]"), idle(""), idle(strings.Repeat("é", 1000)))
	dot, err := g.DOT()
	require.NoError(t, err)
	assert.Contains(t, dot, `[label="a \"quoted\" \\N <b>&amp;amp;</b>\n%%{init}%% `+"`x` \uFFFD]\", ")
	assert.Contains(t, dot, `"`+strings.Repeat("é", 200)+`…"`)
	mermaid, err := g.Mermaid()
	require.NoError(t, err)
	assert.Contains(t, mermaid, `n0(["a #34;quoted#34; #92;N #60;b#62;#38;amp#59;#60;#47;b#62;<br>#37;#37;#123;init#125;#37;#37; #96;x#96; #65533;#93;"])`)
	assert.Contains(t, mermaid, `n1([" "])`)
}

func TestDrawingFreezesNothingAndShowsBodies(t *testing.T) {
	first, cond := idle("first"), func(context.Context) (bool, error) { return false, nil }
	body := graph.Group(idle("inner"))
	g := graph.New().Add(first, graph.While("loop", cond, body).After(first))
	_, err := g.DOT()
	require.NoError(t, err)
	body.Then(idle("later"))
	first.Named("renamed")
	text, err := g.Mermaid()
	require.NoError(t, err)
	assert.Equal(t, `flowchart LR
  n0(["renamed"])
  n1{{"loop"}}
  subgraph g1 ["loop"]
    n2(["inner"])
    n3(["later"])
  end
  n1 -.->|"while"| n2
  n2 --> n3
  n0 --> n1
`, text)
}

func TestWhatCannotBeDrawn(t *testing.T) {
	a, b, large := graph.New(), graph.New(), graph.New()
	a.Add(b.Add(a))
	for range 100_001 {
		large.Add(idle(""))
	}
	for want, g := range map[string]*graph.Graph{"is nil": nil, "cycle": a, "too large to draw": large, "outside the graph": graph.Group(idle("").After(idle("")))} {
		_, err := g.DOT()
		require.ErrorContains(t, err, want)
	}
}
