package awstest

import (
	"fmt"
	"slices"
	"strings"
)

// A Grant is one action on one resource pattern that a function's role allows.
type Grant struct{ Function, Action, Resource string }

// A Request is what IAM is asked: may this action be done to this resource?
type Request struct {
	Action, Resource string
	// Context holds the values of condition keys.
	Context map[string][]string
}

// requests returns what AWS asks IAM before it serves a call.
func (c Call) requests() []Request {
	bucket := "arn:aws:s3:::" + c.bucket
	context := map[string][]string{"aws:SecureTransport": {"true"}}
	switch {
	case c.Service == "dynamodb":
		context["dynamodb:LeadingKeys"] = c.Keys
		return []Request{{"dynamodb:" + c.Operation, arn("dynamodb", "table/"+c.Target), context}}
	case c.Service == "lambda":
		return []Request{{"lambda:InvokeFunction", arn("lambda", "function:"+c.Target), context}}
	case c.Service != "s3":
		return []Request{{c.Service + ":" + c.Operation, c.Target, context}}
	case c.Operation == "ListObjectsV2":
		return []Request{{"s3:ListBucket", bucket, context}}
	case c.Operation == "GetObject":
		// Any object may be missing, and without ListBucket that is a 403.
		return []Request{{"s3:GetObject", bucket + "/" + c.Target, context}, {"s3:ListBucket", bucket, context}}
	case c.Operation == "DeleteObjects":
		var requests []Request
		for _, key := range c.Keys {
			requests = append(requests, Request{"s3:DeleteObject", bucket + "/" + key, context})
		}
		return requests
	}
	requests := []Request{{"s3:" + c.Operation, bucket + "/" + c.Target, context}}
	if c.condition != "" {
		context["s3:"+c.condition] = []string{"set"}
	}
	if c.tagged {
		requests = append(requests, Request{"s3:PutObjectTagging", bucket + "/" + c.Target, context})
	}
	if c.condition == "if-match" {
		requests = append(requests, Request{"s3:GetObject", bucket + "/" + c.Target, context})
	}
	return requests
}

// authorize checks a call against the bucket's policy and the caller's, and
// notes the grants that it used. The caller holds p.mu.
func (p *Proxy) authorize(c Call) error {
	for _, r := range c.requests() {
		r.Context["aws:PrincipalArn"] = []string{p.template.Properties(c.Caller).At("Role").String()}
		if len(p.template.bucketStatements("Deny", r)) > 0 {
			return fmt.Errorf("the bucket policy denies %s %s on %s", c.Caller, r.Action, r.Resource)
		}
		if c.Caller == Operator {
			continue
		}
		grants := p.template.Allowing(c.Caller, r)
		if len(grants) == 0 {
			return fmt.Errorf("%s may not %s on %s %q", c.Caller, r.Action, r.Resource, c.Keys)
		}
		for _, g := range grants {
			p.used[g] = true
		}
	}
	return nil
}

// Unused returns the grants of a function's role that no call has needed.
func (p *Proxy) Unused(function string) (unused []Grant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.template.statements(function) {
		if s.At("Effect").String() == "Allow" {
			unused = append(unused, slices.DeleteFunc(grantsOf(function, s), func(g Grant) bool { return p.used[g] })...)
		}
	}
	return unused
}

// Allowing returns the grants of a function's role that allow a request, or none if it denies that.
func (t Template) Allowing(function string, r Request) (grants []Grant) {
	for _, s := range t.statements(function) {
		if len(matching(function, s, "Deny", r)) > 0 {
			return nil
		}
		grants = append(grants, matching(function, s, "Allow", r)...)
	}
	return grants
}

// BucketAllows reports whether the bucket's policy lets a service make a request.
func (t Template) BucketAllows(service string, r Request) bool {
	return len(t.bucketStatements("Deny", r)) == 0 && slices.ContainsFunc(t.bucketStatements("Allow", r), func(s Node) bool {
		return s.At("Principal", "Service").String() == service
	})
}

func (t Template) bucketStatements(effect string, r Request) []Node {
	return slices.DeleteFunc(t.Properties("BucketPolicy").At("PolicyDocument", "Statement").List(), func(s Node) bool {
		return len(matching("", s, effect, r)) == 0
	})
}

func (t Template) statements(function string) (statements []Node) {
	role := t.Properties(function).At("Role").String()
	for _, id := range t.OfType("AWS::IAM::Role") {
		if role == physicalName(id)+".Arn" {
			for _, policy := range t.Properties(id).At("Policies").List() {
				statements = append(statements, policy.At("PolicyDocument", "Statement").List()...)
			}
		}
	}
	return statements
}

func grantsOf(function string, statement Node) (grants []Grant) {
	for _, action := range statement.At("Action").List() {
		for _, resource := range statement.At("Resource").List() {
			grants = append(grants, Grant{function, action.String(), resource.String()})
		}
	}
	return grants
}

func matching(function string, statement Node, effect string, r Request) []Grant {
	if statement.At("Effect").String() != effect {
		return nil
	}
	return slices.DeleteFunc(grantsOf(function, statement), func(g Grant) bool {
		return !like(g.Action, r.Action) || !like(g.Resource, r.Resource) || !holds(statement.At("Condition"), r.Context)
	})
}

func holds(condition Node, context map[string][]string) bool {
	for _, operator := range condition.Keys() {
		for _, key := range condition.At(operator).Keys() {
			want, got := condition.At(operator, key), context[key]
			isLike := func(value string) bool {
				return slices.ContainsFunc(want.List(), func(pattern Node) bool { return like(pattern.String(), value) })
			}
			var ok bool
			switch operator {
			case "Null":
				ok = (len(got) == 0) == (want.String() == "true")
			case "Bool", "StringEquals":
				ok = slices.Equal(got, []string{want.String()})
			case "ArnNotEquals":
				ok = !slices.Equal(got, []string{want.String()})
			case "ForAllValues:StringLike":
				ok = !slices.ContainsFunc(got, func(value string) bool { return !isLike(value) })
			case "ForAllValues:StringNotLike":
				ok = !slices.ContainsFunc(got, isLike)
			default:
				panic("awstest doesn't know the condition operator " + operator)
			}
			if !ok {
				return false
			}
		}
	}
	return true
}

// like matches IAM's patterns, in which * stands for anything, slashes too.
func like(pattern, s string) bool {
	literal, rest, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, literal)
	if !ok || !wild {
		return ok && s == ""
	}
	for i := len(s); i >= 0; i-- {
		if like(rest, s[i:]) {
			return true
		}
	}
	return false
}
