#include "node/host/host.h"

const wg_command_t wg_run_command = {
    .name = "run",
    .summary = "Run a node in the foreground",
    .operands = "[FILE]",
    .max_operands = 1,
    .details =
        "FILE is the deployment file of the whole mesh, and flags override it. Without one,\n"
        "the node listens on 127.0.0.1:7640 and carries the routes that clients publish.\n"
        "SIGTERM and SIGINT stop it cleanly; SIGHUP reloads the file.",
    .example =
        "wiregraph run --node a --data /tmp/a\n"
        "wiregraph run --node b --data /tmp/b --listen 127.0.0.1:7642 --join 127.0.0.1:7640\n"
        "wiregraph run harbour.yaml --node shore",
    .options =
        (const wg_option_t[]){
            {"node", "NAME", "Which node this is; needed unless credentials or the file tell"},
            {"listen", "HOST:PORT", "Where other nodes reach it, or `none` to only dial out"},
            {"join", "HOST:PORT", "Any node of the mesh to join", .repeats = true},
            {"http", "HOST:PORT", "Where to serve the console, the queries and the metrics"},
            {"lan", NULL, "Listen on 0.0.0.0:7640, unless --listen or the file says otherwise"},
            {"advertise", "HOST:PORT", "Where other nodes should dial it, if not at --listen"},
            {"token", "TOKEN", "Enrol first, with a token from `invite` (or $WIREGRAPH_TOKEN)"},
            {"token-file", "FILE", "Read that token from a file"},
            {"insecure", NULL, "Listen beyond loopback without credentials, open to anyone"},
            {"log-level", "LEVEL", "debug, info (the default), warning or error"},
            {"log-format", "FORMAT", "text (the default) or json"},
            {0}},
    .run = wg_host_run,
};
