// Package web has what the examples that serve HTTP share.
package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// SlowClient is how long a client may take to send its request, or to take what is sent to it.
const SlowClient = 10 * time.Second

// Serve answers until ctx ends, and then finishes the requests that it has. With a writeTimeout of zero, the handler must set
// deadlines of its own, so that this ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, writeTimeout time.Duration) (err error) {
	server := &http.Server{Handler: handler, ReadTimeout: SlowClient, WriteTimeout: writeTimeout, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, server.Shutdown(context.WithoutCancel(ctx)))
}

// ReadJSON decodes a body of up to so many bytes, which looks like form, and returns its text. With an error it returns the status
// to answer with.
func ReadJSON[T any](w http.ResponseWriter, r *http.Request, most int64, form string, into *T) (text []byte, status int, err error) {
	text, err = io.ReadAll(http.MaxBytesReader(w, r.Body, most))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the body has more than %d bytes", most)
	} else if err != nil {
		return nil, http.StatusBadRequest, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(into); {
	case err != nil:
		return nil, http.StatusBadRequest, fmt.Errorf("the body is not JSON of the form %s: %w", form, err)
	case len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0:
		return nil, http.StatusBadRequest, errors.New("the body goes on after its query")
	}
	return text, http.StatusOK, nil
}
