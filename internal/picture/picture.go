// Package picture writes a drawing of nodes and edges in the languages of Graphviz and Mermaid. Labels stay text,
// whatever is in them.
package picture

import (
	"fmt"
	"strings"
	"unicode"
)

// MaxNodes is the most that is drawn. Neither program can lay out nearly as many.
const MaxNodes = 100_000

// ErrTooLarge is the error of a drawing with more than MaxNodes.
var ErrTooLarge = fmt.Errorf("the graph is too large to draw: the most is %d tasks", MaxNodes)

// maxLabel is the most characters of a label that are shown.
const maxLabel = 200

// Kind says how a node looks.
type Kind uint8

// The kinds of node.
const (
	Device Kind = iota
	Host
	Choice
	Join
)

var looks = [...]struct{ dot, open, close string }{
	Device: {`shape=box, style=filled, fillcolor="#d5ecc2"`, "[", "]"},
	Host:   {`shape=box, style="filled,rounded", fillcolor="#d6e6f7"`, "([", "])"},
	Choice: {`shape=hexagon, style=filled, fillcolor="#fbe8b8"`, "{{", "}}"},
	Join:   {`shape=point`, "((", "))"},
}

// Picture is a drawing. Its zero value is empty.
type Picture struct {
	Group
	nodes int
	edges []edge
}

// Group is a frame around nodes and other groups.
type Group struct {
	label  string
	nodes  []node
	groups []*Group
}

type node struct {
	id    int
	kind  Kind
	label string
}

type edge struct {
	from, to int
	label    string
}

// NewGroup adds a frame within g.
func (g *Group) NewGroup(label string) *Group {
	inner := &Group{label: label}
	g.groups = append(g.groups, inner)
	return inner
}

// Node adds a node to a group, and returns its number.
func (p *Picture) Node(in *Group, kind Kind, label string) int {
	in.nodes = append(in.nodes, node{p.nodes, kind, label})
	p.nodes++
	return p.nodes - 1
}

// Edge adds an arrow. One with a label is dashed.
func (p *Picture) Edge(from, to int, label string) { p.edges = append(p.edges, edge{from, to, label}) }

// syntax is how one language writes the parts of a picture.
type syntax struct {
	begin, end, endGroup string
	group                func(id int, label string) string
	node                 func(node) string
	edge                 func(edge) string
}

func (p *Picture) write(s syntax) string {
	var text strings.Builder
	groups := 0
	var within func(g *Group, indent string)
	within = func(g *Group, indent string) {
		for _, n := range g.nodes {
			fmt.Fprintln(&text, indent+s.node(n))
		}
		for _, inner := range g.groups {
			groups++
			fmt.Fprintln(&text, indent+s.group(groups, inner.label))
			within(inner, indent+"  ")
			fmt.Fprintln(&text, indent+s.endGroup)
		}
	}
	fmt.Fprintln(&text, s.begin)
	within(&p.Group, "  ")
	for _, e := range p.edges {
		fmt.Fprintln(&text, "  "+s.edge(e))
	}
	return text.String() + s.end
}

// DOT returns the picture for Graphviz.
func (p *Picture) DOT() string {
	quote := func(label string) string { return `"` + dotEscapes.Replace(printable(label)) + `"` }
	return p.write(syntax{
		begin: "digraph {\n  graph [rankdir=LR, fontname=Helvetica, color=gray]\n  node [fontname=Helvetica]\n  edge [fontname=Helvetica, fontsize=10]",
		end:   "}\n", endGroup: "}",
		group: func(id int, label string) string {
			return fmt.Sprintf("subgraph cluster%d { label=%s", id, quote(label))
		},
		node: func(n node) string { return fmt.Sprintf("n%d [label=%s, %s]", n.id, quote(n.label), looks[n.kind].dot) },
		edge: func(e edge) string {
			if e.label == "" {
				return fmt.Sprintf("n%d -> n%d", e.from, e.to)
			}
			return fmt.Sprintf("n%d -> n%d [label=%s, style=dashed]", e.from, e.to, quote(e.label))
		},
	})
}

var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)

// Mermaid returns the picture as a flowchart.
func (p *Picture) Mermaid() string {
	return p.write(syntax{
		begin: "flowchart LR", endGroup: "end",
		group: func(id int, label string) string { return fmt.Sprintf("subgraph g%d [%s]", id, quoteMermaid(label)) },
		node: func(n node) string {
			return fmt.Sprint("n", n.id, looks[n.kind].open, quoteMermaid(n.label), looks[n.kind].close)
		},
		edge: func(e edge) string {
			if e.label == "" {
				return fmt.Sprintf("n%d --> n%d", e.from, e.to)
			}
			return fmt.Sprintf("n%d -.->|%s| n%d", e.from, quoteMermaid(e.label), e.to)
		},
	})
}

// quoteMermaid spells punctuation as numbers, since Mermaid reads HTML, Markdown and directives even within quotes.
func quoteMermaid(label string) string {
	var text strings.Builder
	for _, r := range printable(label) {
		switch {
		case r == '\n':
			text.WriteString("<br>")
		case r == ' ' || r == ',' || unicode.IsLetter(r) || unicode.IsDigit(r):
			text.WriteRune(r)
		default:
			fmt.Fprintf(&text, "#%d;", r)
		}
	}
	if text.Len() == 0 {
		return `" "`
	}
	return `"` + text.String() + `"`
}

func printable(label string) string {
	if runes := []rune(label); len(runes) > maxLabel {
		label = string(runes[:maxLabel]) + "…"
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, label)
}
