// These repeat minime.h, so that a build needs only the library. `make test-go` compiles them
// together with that header, which fails if they differ.
#include <stddef.h>

typedef struct minime minime;
minime *minime_open(const char *config, const char *const *env);
int minime_send(minime *agent, const char *message, size_t length);
const char *minime_receive(minime *agent, size_t *length);
void minime_close(minime *agent);
void minime_free(minime *agent);
