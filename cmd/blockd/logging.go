package main

import (
	"log/slog"
	"os"
)

// logging holds the flags of the commands that run until they are stopped.
type logging struct {
	LogLevel  slog.Level `group:"Logging" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (${default})."`
	LogFormat string     `group:"Logging" default:"text" enum:"text,json" placeholder:"FORMAT" help:"text or json (${default})."`
}

func (c logging) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
