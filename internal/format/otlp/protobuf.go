package otlp

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/collector/pdata/plog"
	"google.golang.org/protobuf/encoding/protowire"
)

type protobuf struct{ envelope []byte }

// eachField visits the fields of a message. value is nil unless the field has a length.
func eachField(message []byte, visit func(number protowire.Number, value []byte) error) error {
	for len(message) > 0 {
		number, wire, n := protowire.ConsumeTag(message)
		// Groups nest without a bound, and OTLP has none.
		if n < 0 || wire == protowire.StartGroupType {
			return errors.New("it has a field with a bad tag")
		}
		var value []byte
		if message = message[n:]; wire == protowire.BytesType {
			value, n = protowire.ConsumeBytes(message)
		} else {
			n = protowire.ConsumeFieldValue(number, wire, message)
		}
		if n < 0 {
			return fmt.Errorf("its field %d is cut short or malformed", number)
		}
		if err := visit(number, value); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}

func (p *protobuf) split(body []byte, r *Request) error { return p.splitGroup(body, new(group), r) }

func (p *protobuf) splitGroup(message []byte, g *group, r *Request) error {
	l := levels[g.depth]
	return eachField(message, func(number protowire.Number, value []byte) error {
		switch {
		case number != l.list.number && number != l.shared.number:
			r.HasUnknownFields = r.HasUnknownFields || g.outer == nil
			return nil
		case value == nil:
			return fmt.Errorf("its field %d is no message", number)
		case number == l.shared.number:
			return g.share(value)
		case g.holdsRecords():
			return r.add(value, g)
		}
		return p.splitGroup(value, g.inner(), r)
	})
}

// The messages that may hold others.
const (
	noMessage = iota
	resourceMessage
	scopeMessage
	recordMessage
	keyValueMessage
	valueMessage
	arrayMessage
	mapMessage
	entityMessage
)

// holds says which message each field of each message is, by the field's number.
var holds = [...][7]uint8{
	resourceMessage: {1: keyValueMessage, 3: entityMessage},
	scopeMessage:    {3: keyValueMessage},
	recordMessage:   {5: valueMessage, 6: keyValueMessage},
	keyValueMessage: {2: valueMessage},
	valueMessage:    {5: arrayMessage, 6: mapMessage},
	arrayMessage:    {1: valueMessage},
	mapMessage:      {1: keyValueMessage},
	entityMessage:   {},
}

// maxDepth is how many messages a field may lie within. Each level of a map takes three.
const maxDepth = 1000

// countFields takes a message's fields, at any depth, from what is left.
func countFields(message []byte, which uint8, depth int, left *int) error {
	return eachField(message, func(number protowire.Number, value []byte) error {
		if *left--; *left < 0 || depth > maxDepth {
			return ErrTooLong
		}
		if inner := holds[which]; int(number) < len(inner) && inner[number] != noMessage {
			return countFields(value, inner[number], depth+1, left)
		}
		return nil
	})
}

func (p *protobuf) decode(message []byte, path []field) (plog.Logs, error) {
	which, left := uint8(recordMessage), maxValues
	switch path[len(path)-1] {
	case resource:
		which = resourceMessage
	case scope:
		which = scopeMessage
	}
	if len(message) > maxSent {
		return plog.Logs{}, ErrTooLong
	} else if err := countFields(message, which, 0, &left); err != nil {
		return plog.Logs{}, err
	}
	p.envelope = p.envelope[:0]
	for i, f := range path {
		size := len(message)
		for range path[i+1:] {
			size = 1 + protowire.SizeBytes(size)
		}
		p.envelope = protowire.AppendVarint(protowire.AppendTag(p.envelope, f.number, protowire.BytesType), uint64(size))
	}
	p.envelope = append(p.envelope, message...)
	return new(plog.ProtoUnmarshaler).UnmarshalLogs(p.envelope)
}

func (*protobuf) Response(rejected int, warning string) []byte {
	if warning == "" {
		return nil
	}
	partial := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(rejected))
	partial = protowire.AppendString(protowire.AppendTag(partial, 2, protowire.BytesType), warning)
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), partial)
}
