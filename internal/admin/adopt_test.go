package admin_test

import "context"

func (*countedKeys) ForeignSeed(context.Context) (bool, error) { return false, nil }
