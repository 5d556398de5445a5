package state

// fillIn derives the optional fields that a record's writer may not have known of.
func (r *Record) fillIn() {
	leftSomething := len(r.Revisions)+len(r.Steps)+len(r.KeptData()) > 0 || r.Pending != nil
	if r.Package == "" && leftSomething {
		r.Package = r.release().Package
	}
	if r.Pending.Purging() {
		r.Pending.NoReturn = PurgeBegun
	}
	// An older record doesn't say which providers a step used. Assume all of them, with their original data.
	for i := range r.Steps {
		step := &r.Steps[i]
		if step.Scope != "" || step.Data != nil {
			continue
		}
		step.Data = map[string]DataRef{}
		for requirement, provider := range r.relations().Uses {
			step.Data[requirement] = DataRef{Provider: provider.Name}
		}
	}
}
