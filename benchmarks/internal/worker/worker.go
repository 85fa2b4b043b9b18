// Package worker runs a part of the benchmark in a process of its own, so that its CPU time, memory and
// scheduler are its own too. Parent and worker exchange lines of JSON over the worker's standard input and output.
package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

// Process is a running worker. It must exit when its input ends, so that it cannot outlive its parent.
type Process struct {
	cmd    *exec.Cmd
	input  *json.Encoder
	output *json.Decoder
	stderr bytes.Buffer // read only after Stop
	stop   sync.Once
}

// Self is the command that runs this program again.
func Self(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, fmt.Sprintf("/proc/%d/exe", os.Getpid()), args...)
}

// Start runs cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, input: json.NewEncoder(input), output: json.NewDecoder(output)}
	cmd.Stderr = &p.stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return p, nil
}

// Pid is the worker's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stop kills the worker and waits for it.
func (p *Process) Stop() {
	p.stop.Do(func() {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
}

// Ask sends one question and waits for the answer. A worker reports a failure by printing it and exiting;
// after any error it is gone.
func Ask[Answer, Question any](ctx context.Context, p *Process, question Question) (Answer, error) {
	defer context.AfterFunc(ctx, p.Stop)()
	var answer Answer
	err := p.input.Encode(question)
	if err == nil {
		err = p.output.Decode(&answer)
	}
	if err == nil {
		return answer, nil
	}
	p.Stop()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return answer, fmt.Errorf("worker %d failed (%w): %s", p.Pid(), err, bytes.TrimSpace(p.stderr.Bytes()))
}

// Answer is the worker's side of Ask. It returns nil when its input ends.
func Answer[Question, Reply any](in io.Reader, out io.Writer, answer func(Question) (Reply, error)) error {
	input, output := json.NewDecoder(in), json.NewEncoder(out)
	for input.More() {
		var question Question
		if err := input.Decode(&question); err != nil {
			return err
		}
		reply, err := answer(question)
		if err != nil {
			return err
		}
		if err := output.Encode(reply); err != nil {
			return err
		}
	}
	return nil
}
