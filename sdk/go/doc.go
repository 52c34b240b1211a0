// Package minime uses an LLM agent as a library. It drives the mini-me runtime, mm, or any other
// agent that speaks the Agent Client Protocol (ACP).
//
//	agent, err := minime.Start(ctx, "agent.yaml")
//	if err != nil {
//		return err
//	}
//	defer agent.Close()
//	reply, err := agent.Run(ctx, "What changed?")
//
// An [Agent] is one process or connection, a [Session] is one saved conversation, and a [Turn] is
// one prompt with its reply. All three are safe for concurrent use.
//
// When a turn's context ends, the turn is cancelled. That is no error: the [Reply] has the stop
// reason [Cancelled] and the text so far. Every other call that a context cuts short returns the
// context's error.
package minime
