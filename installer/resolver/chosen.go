package resolver

// chosen returns the only instance that may meet one of v's dependencies, if there is such a one.
func (v *variable) chosen(name string) (Ref, bool) {
	switch {
	case v.request != nil:
		ref, isChosen := v.request.Chosen[name]
		return ref, isChosen
	case v.instance != nil:
		return v.instance.remote(name)
	}
	return Ref{}, false
}

// remote returns the provider of one of its dependencies, if that is in another namespace. Only the user's choice can have led there.
func (i *Instance) remote(name string) (Ref, bool) {
	ref, isUsed := i.Uses[name]
	return ref, isUsed && !ref.serves(i.Home)
}

// useChosen states a requirement or a recommendation that only one instance may meet. Nothing is brought for it.
func (r *round) useChosen(rule *rule, ref Ref, current bool) {
	provider := r.byRef[ref]
	there := provider != nil && provider.existing()
	if current && rule.subject.v.request == nil {
		metToday := there && provider.instance != nil && r.meets(&provider.instance.Release, rule.need)
		if !metToday || rule.kind == recommends {
			return
		}
		rule.standing = true
	}
	if there {
		rule.options = []literal{r.meeting(provider, rule.need, true)}
	}
	r.state(rule)
}
