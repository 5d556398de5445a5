package plan

import (
	"context"
	"errors"

	"kpkg.dev/kpkg/installer/storage"
)

// checkStorage refuses claims that could never be bound. As with links, it only warns on the way back.
func checkStorage(ctx context.Context, p *Plan) error {
	var checker *storage.Checker
	for _, m := range p.Members {
		rec, c := m.recorder, m.Change
		if c.Target == nil || c.Op.Removes() || !m.changes() {
			continue
		}
		if checker == nil {
			checker = &storage.Checker{Planned: rec.List, Live: rec.live.List, Server: rec.server}
		}
		findings, err := checker.Check(ctx, m.finalObjects(), c.Target.Schema)
		if err != nil {
			return err
		}
		for _, finding := range findings {
			if !finding.Certain || c.Backward() || rec.options.AllowBrokenLinks {
				rec.Warn(finding.Text)
			} else {
				rec.found.refuse(errors.New(finding.Text + "\nIf its volume will come later, add --allow-broken-links"))
			}
		}
	}
	return nil
}
