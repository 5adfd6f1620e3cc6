module github.com/braid/braid

go 1.26.0

require (
	github.com/ebitengine/purego v0.11.3
	golang.org/x/sync v0.25.0
	golang.org/x/sys v0.50.0
)
