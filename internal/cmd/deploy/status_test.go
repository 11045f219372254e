//go:build unix

package main

import (
	"strings"
	"testing"
)

func stackIn(status string) string { return strings.Replace(restored, "UPDATE_COMPLETE", status, 1) }

func TestAStackThatTakesNoUpdateIsRefusedWithTheNextStep(t *testing.T) {
	const remove = "sam delete --stack-name kiln --region us-east-1"
	for status, texts := range map[string][]string{
		// Its parameters go with it, and a new stack without them would get new storage.
		"ROLLBACK_COMPLETE":                   {"first deploy failed", remove, `ExistingBucket="old-bucket"`, `DomainName="live.example"`},
		"ROLLBACK_FAILED":                     {"first deploy failed", remove},
		"CREATE_FAILED":                       {"first deploy failed", remove},
		"DELETE_FAILED":                       {"partly deleted", remove, "#retained-and-restored-storage"},
		"UPDATE_ROLLBACK_FAILED":              {"aws cloudformation continue-update-rollback --stack-name kiln --region us-east-1"},
		"UPDATE_FAILED":                       {"aws cloudformation rollback-stack --stack-name kiln --region us-east-1"},
		"IMPORT_ROLLBACK_FAILED":              {"its events"},
		"CREATE_IN_PROGRESS":                  {"wait"},
		"DELETE_IN_PROGRESS":                  {"wait"},
		"UPDATE_COMPLETE_CLEANUP_IN_PROGRESS": {"wait"},
	} {
		t.Run(status, func(t *testing.T) {
			newClone(t, map[string]string{"kiln": stackIn(status)}).refuses(nil, append(texts, status)...)
		})
	}
}

func TestAStackWhoseUpdateWasRolledBackIsStillLive(t *testing.T) {
	newClone(t, map[string]string{"kiln": stackIn("UPDATE_ROLLBACK_COMPLETE")}).deploys(nil, keepsAll, "This updates the stack")
}
