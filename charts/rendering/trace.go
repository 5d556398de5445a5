package rendering

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// minTraceable is the length from which a random text won't turn up in a rendering by chance.
const minTraceable = 6

// passwordFuncs maps the functions whose result is an arbitrary secret to what that looks like within other text.
var passwordFuncs = map[string]string{
	"randAlphaNum": `[A-Za-z0-9]+`, "randAlpha": `[A-Za-z0-9]+`, "randNumeric": `[0-9]+`, "randAscii": `[ -~]+`,
	"randBytes": `[A-Za-z0-9+/]+=*`, "uuidv4": `[0-9a-f-]{36}`, "genPrivateKey": `-----BEGIN [^-]+-----[^-]+-----END [^-]+-----\n`,
}

func (d Draw) isPassword() bool { return passwordFuncs[d.Func] != "" && len(d.text()) >= minTraceable }

// traceInAnyCase is [trace], but also follows a password that a template has put in upper or lower case.
func traceInAnyCase(probe Draws, probed, earlier fields) (found map[string]string, landed map[string]bool) {
	found, landed = map[string]string{}, map[string]bool{}
	asDrawn := func(text string) string { return text }
	for _, change := range []func(string) string{strings.ToUpper, strings.ToLower, asDrawn} {
		changed := Draws{}
		for slot, draw := range probe {
			changed[slot] = draw.withText(change(draw.text()))
		}
		values, slots := trace(changed, probed, earlier)
		maps.Copy(found, values)
		maps.Copy(landed, slots)
	}
	return found, landed
}

// trace finds the values that a probe's passwords had earlier. In the probe each is new and unique, so the fields that
// hold it show where it goes, whichever template draws it and in whichever order. Landed has the slots that go anywhere.
func trace(probe Draws, probed, earlier fields) (found map[string]string, landed map[string]bool) {
	passwords := maps.Clone(probe)
	maps.DeleteFunc(passwords, func(_ string, draw Draw) bool { return !draw.isPassword() })
	t := tracer{passwords: passwords, slotOf: map[string]string{}, whole: map[string]string{}, within: map[string]string{}, landed: map[string]bool{}}
	var literals []string
	for _, slot := range slices.Sorted(maps.Keys(passwords)) {
		text := passwords[slot].text()
		t.slotOf[text], literals = slot, append(literals, regexp.QuoteMeta(text))
	}
	if len(literals) == 0 {
		return nil, nil
	}
	t.anyPassword = regexp.MustCompile(strings.Join(literals, "|"))
	// Secrets come last, so that theirs is the value that counts.
	places := slices.Sorted(maps.Keys(probed))
	others := slices.DeleteFunc(slices.Clone(places), Place.inSecret)
	for _, place := range append(others, slices.DeleteFunc(places, func(place Place) bool { return !place.inSecret() })...) {
		t.compare(probed[place], earlier[place])
	}
	maps.Copy(t.within, t.whole)
	return t.within, t.landed
}

type tracer struct {
	passwords Draws
	// slotOf maps each password to its slot, and anyPassword matches them all.
	slotOf      map[string]string
	anyPassword *regexp.Regexp
	// whole holds what was found as a field of its own, and within what was found in other text.
	whole, within map[string]string
	landed        map[string]bool
}

func (t *tracer) compare(probed, earlier string) {
	if slot, isWhole := t.slotOf[probed]; isWhole {
		t.landed[slot] = true
		if earlier != "" {
			t.whole[slot] = earlier
		}
		return
	}
	if t.holdsPassword(probed) {
		for line := range strings.Lines(probed) {
			t.compareLine(strings.TrimSpace(line), earlier)
		}
		return
	}
	if plain, err := base64.StdEncoding.DecodeString(probed); err == nil && len(plain) >= minTraceable {
		plainEarlier, err := base64.StdEncoding.DecodeString(earlier)
		if err != nil {
			plainEarlier = nil
		}
		t.compare(string(plain), string(plainEarlier))
	}
}

func (t *tracer) holdsPassword(text string) bool {
	for password := range t.slotOf {
		if strings.Contains(text, password) {
			return true
		}
	}
	return false
}

// compareLine looks for the one line of earlier that is like a probed line but for its passwords.
func (t *tracer) compareLine(line, earlier string) {
	passwords, literals := t.anyPassword.FindAllString(line, -1), t.anyPassword.Split(line, -1)
	if len(passwords) == 0 {
		return
	}
	pattern := `(?m)^[ \t]*`
	for i, password := range passwords {
		slot := t.slotOf[password]
		t.landed[slot] = true
		pattern += regexp.QuoteMeta(literals[i]) + "(" + passwordFuncs[t.passwords[slot].Func] + ")"
	}
	alike, err := regexp.Compile(pattern + regexp.QuoteMeta(literals[len(passwords)]) + `[ \t\r]*$`)
	if err != nil {
		return // the line isn't UTF-8, or is too long
	}
	if matches := alike.FindAllStringSubmatch(earlier, 2); len(matches) == 1 {
		for i, password := range passwords {
			t.within[t.slotOf[password]] = matches[0][i+1]
		}
	}
}
