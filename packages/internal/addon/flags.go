package addon

import "strings"

// Flag returns the last value of a long flag among a container's arguments, in the form --name=value or --name value.
// The program must take no positional arguments. A flag with no value gives "".
func Flag(args []string, name string) (value string, found bool) {
	_, values := cutFlag(args, name)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

// SetFlag returns a copy of the arguments that has the flag once for each of the values, and so not at all for none.
func SetFlag(args []string, name string, values ...string) []string {
	rest, _ := cutFlag(args, name)
	for _, value := range values {
		rest = append(rest, "--"+name+"="+value)
	}
	return rest
}

func cutFlag(args []string, name string) (rest, values []string) {
	for i := 0; i < len(args); i++ {
		flag, value, hasValue := strings.Cut(args[i], "=")
		if flag != "--"+name {
			rest = append(rest, args[i])
			continue
		}
		if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
			value = args[i]
		}
		values = append(values, value)
	}
	return rest, values
}
