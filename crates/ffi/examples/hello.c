/* Runs one turn in this process, and prints the agent's messages. A real program would use a JSON library.
 *
 *   cc hello.c -I ../include -L LIBRARY_FOLDER -lminime -o hello && ./hello agent.yaml */
#include <minime.h>
#include <stdio.h>
#include <string.h>

/* Sends a request, and prints what comes until its response. Returns that, or NULL if it is an error. */
static const char *request(minime *agent, const char *method, const char *params) {
    char line[512];
    int length = snprintf(line, sizeof line, "{\"jsonrpc\":\"2.0\",\"id\":\"mine\",\"method\":\"%s\",\"params\":%s}",
                          method, params);
    if (minime_send(agent, line, (size_t)length) != 0) return NULL;
    for (const char *message; (message = minime_receive(agent, NULL));) {
        puts(message);
        if (strstr(message, "\"id\":\"mine\"")) return strstr(message, "\"result\":");
    }
    return NULL;
}

static int converse(minime *agent) {
    char id[64], params[256];
    if (!request(agent, "initialize", "{\"protocolVersion\":1}")) return 1;
    const char *opened = request(agent, "session/new", "{\"cwd\":\"/tmp\",\"mcpServers\":[]}");
    if (!opened || sscanf(opened, "\"result\":{\"sessionId\":\"%63[^\"]", id) != 1) return 1;
    snprintf(params, sizeof params, "{\"sessionId\":\"%s\",\"prompt\":[{\"type\":\"text\",\"text\":\"Hello\"}]}", id);
    return request(agent, "session/prompt", params) ? 0 : 1;
}

int main(int argc, char **argv) {
    minime *agent = minime_open(argc > 1 ? argv[1] : NULL, NULL);
    int status = agent ? converse(agent) : 1;
    minime_free(agent);
    return status;
}
