package sdktest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	labelKey   = `(?:[a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9](?:[-.\w]*[A-Za-z0-9])?`
	labelValue = `\s*(?:[A-Za-z0-9](?:[-.\w]*[A-Za-z0-9])?)?\s*`
)

// termPattern matches one term of a label selector, and the comma after it.
var termPattern = regexp.MustCompile(`^\s*(?:(!)\s*(` + labelKey + `)|(` + labelKey + `)(?:\s*(==|=|!=|<|>)(` + labelValue +
	`)|\s+(in|notin)\s*\((` + labelValue + `(?:,` + labelValue + `)*)\))?)\s*(,|$)`)

type term struct {
	key, operator string
	values        []string
}

type selector []term

func parseSelector(text string) (selector, error) {
	var terms selector
	for more := strings.TrimSpace(text) != ""; more; {
		match := termPattern.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("can't read %q", text)
		}
		values := strings.Join(strings.Fields(match[5]+match[7]), "")
		terms = append(terms, term{key: match[2] + match[3], operator: match[1] + match[4] + match[6], values: strings.Split(values, ",")})
		text, more = text[len(match[0]):], match[8] == ","
	}
	return terms, nil
}

func (s selector) matches(labels map[string]string) bool {
	return !slices.ContainsFunc(s, func(t term) bool { return !t.matches(labels) })
}

func (t term) matches(labels map[string]string) bool {
	value, has := labels[t.key]
	listed := has && slices.Contains(t.values, value)
	number, numberErr := strconv.Atoi(value)
	bound, boundErr := strconv.Atoi(t.values[0])
	numeric := numberErr == nil && boundErr == nil
	switch t.operator {
	case "":
		return has
	case "!":
		return !has
	case "!=", "notin":
		return !listed
	case "<":
		return numeric && number < bound
	case ">":
		return numeric && number > bound
	}
	return listed
}
