package expiry

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"slices"
	"time"

	"github.com/blockd/blockd/internal/clock"
	"github.com/blockd/blockd/shuffle/internal/disk"
	"github.com/blockd/blockd/shuffle/internal/executors"
	"github.com/blockd/blockd/shuffle/internal/layout"
)

// Sweeper deletes map outputs, and nothing else. An idle notebook looks just
// like a dead application, and this way its worst case is a recomputed stage.
type Sweeper struct {
	// After is how long an application must have had no connection, no request
	// and no new file. Zero deletes nothing.
	After     time.Duration
	Executors *executors.Table
	Activity  *Activity
	Logger    *slog.Logger

	// notBefore spares a walk of directories that cannot have expired yet.
	notBefore map[string]time.Time
}

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	period := time.Minute
	if s.After > 0 {
		period = min(max(s.After/4, 100*time.Millisecond), period)
	}
	clock.Every(ctx, period, func() { s.sweep(ctx) })
}

func (s *Sweeper) sweep(ctx context.Context) {
	asOf := clock.Now()
	dirs := map[string][]disk.Dir{}
	owners := map[string][]string{}
	for _, e := range s.Executors.All() {
		dirs[e.App] = append(dirs[e.App], e.Dirs...)
		for _, dir := range e.Dirs {
			owners[dir.Path] = append(owners[dir.Path], e.App)
		}
	}
	s.Activity.keepOnly(func(name string) bool { return dirs[name] != nil }, asOf)
	if s.After == 0 {
		return
	}

	notBefore := map[string]time.Time{}
	for name := range dirs {
		notBefore[name] = s.notBefore[name]
		if ctx.Err() != nil || asOf.Before(notBefore[name]) || s.Activity.quiet(name) < s.After {
			continue
		}
		caller := disk.Caller{Context: ctx, App: name}
		age, err := newestFileAge(caller, dirs[name])
		wait := s.After - age
		if err == nil && wait <= 0 {
			wait = s.After
			err = s.expire(caller, dirs[name], owners)
		}
		if err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot expire an application", "app", name, "error", err)
			continue
		}
		notBefore[name] = clock.Now().Add(wait)
	}
	s.notBefore = notBefore
}

// newestFileAge counts every file, a running task's temporary ones too.
func newestFileAge(caller disk.Caller, dirs []disk.Dir) (time.Duration, error) {
	var newest time.Time
	for _, dir := range dirs {
		err := dir.Walk(caller, func(files []disk.Entry) bool {
			for _, file := range files {
				if file.Changed.After(newest) {
					newest = file.Changed
				}
			}
			return true
		})
		if err != nil {
			return 0, err
		}
	}
	return time.Since(newest), nil
}

// expire stops as soon as the application shows any life.
func (s *Sweeper) expire(caller disk.Caller, dirs []disk.Dir, owners map[string][]string) error {
	deleted := 0
	defer func() {
		if deleted > 0 {
			s.Logger.Info("expired an application's shuffle files", "app", caller.App, "files", deleted)
		}
	}()
	for _, dir := range dirs {
		var removeErr error
		err := dir.Walk(caller, func(files []disk.Entry) bool {
			for _, file := range files {
				if !s.allQuiet(owners[dir.Path]) || time.Since(file.Changed) < s.After {
					return false
				}
				if _, _, ok := layout.ParseMapFile(path.Base(file.Relative)); !ok {
					continue
				}
				if _, removeErr = dir.Remove(caller, file.Relative); removeErr != nil {
					return false
				}
				deleted++
			}
			return true
		})
		if err := errors.Join(err, removeErr); err != nil {
			return err
		}
	}
	return nil
}

// allQuiet keeps one application's expiry from reaching a directory that another
// has registered too.
func (s *Sweeper) allQuiet(apps []string) bool {
	return !slices.ContainsFunc(apps, func(name string) bool { return s.Activity.quiet(name) < s.After })
}
