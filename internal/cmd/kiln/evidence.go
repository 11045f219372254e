package main

import "github.com/kiln-log/kiln/internal/client/monitor"

func quoteEvidence(err error) error { return monitor.KeepEvidence("", err) }
