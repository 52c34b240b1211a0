/* mini-me inside your process. It carries the Agent Client Protocol: the messages of `mm -acp`, one JSON text each.
 *
 * The library changes no signal handler, working directory or environment variable, and never touches stdin or
 * stdout. An agent runs on threads of its own. Any thread may call any function, also at the same time, except that
 * one thread at a time receives, and minime_free comes last. */
#ifndef MINIME_H
#define MINIME_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct minime minime;

/* Starts an agent. `config` is the path of its file, or NULL if `initialize` will define it; a bad file is reported
 * in the answer to `initialize`. `env` is its environment, as "NAME=value" strings that end with NULL, or NULL for a
 * copy of the process's. Returns NULL only if the system has no thread or descriptor to spare. */
minime *minime_open(const char *config, const char *const *env);

/* Sends one message. Returns 0, or -1 once the agent is closed. */
int minime_send(minime *agent, const char *message, size_t length);

/* Waits for the next message. It ends with a NUL, and lasts until the next minime_receive or minime_free. If `length`
 * is not NULL it gets the length. Returns NULL once the agent has closed and its last message has been received.
 * An agent whose messages are not received waits. */
const char *minime_receive(minime *agent, size_t *length);

/* Ends the agent's input, and does not wait. Its turns are cancelled, its sessions saved and its children ended. */
void minime_close(minime *agent);

/* Closes the agent, waits for it to end, and frees it. NULL is ignored. */
void minime_free(minime *agent);

#ifdef __cplusplus
}
#endif

#endif
