/* The messages between an agent and its node, each carried by wiregraph/arq.h. Numbers are
 * little-endian, with their sizes in brackets; times are microseconds on the agent's clock. */
#ifndef WIREGRAPH_AGENT_PROTOCOL_H
#define WIREGRAPH_AGENT_PROTOCOL_H

enum { WG_AGENT_PROTOCOL = 1, WG_AGENT_MAX_CHANNELS = 63 };

/* The first byte. Each of the first three is one entry of the agent's log, and has the number of
 * its channel added. */
enum {
    WG_AGENT_READING = 0x00,     /* time since the entry before [3], values */
    WG_AGENT_OLD_READING = 0x40, /* values, from before the last boot */
    WG_AGENT_LOSS = 0x80,        /* how many readings found no room [4] */

    WG_AGENT_GREETING =
        0xc0,         /* protocol [1], token [8], time [8], the longest message that it takes [2] */
    WG_AGENT_CHANNEL, /* channel [1], flags [1]; then route, fields, state, each with a NUL */
    WG_AGENT_POSITION, /* number of the next entry [4], time [8] */
    WG_AGENT_CLOCK,    /* time [8] */
    WG_AGENT_RESULT,   /* channel [1], id [4], result [1] */
    WG_AGENT_REPORT,   /* channel [1], values */

    /* From the node. */
    WG_AGENT_WELCOME = 0xe0, /* a token, which names this boot if the agent has none yet [8] */
    WG_AGENT_CONFIRM,        /* number of the first entry that is still needed [4] */
    WG_AGENT_COMMAND,        /* channel [1], id [4], deadline [8], values */
};

enum { WG_AGENT_ACTION = 1, WG_AGENT_SAMPLED = 2, WG_AGENT_COALESCED = 4 };
enum { WG_AGENT_APPLIED = 1, WG_AGENT_REFUSED, WG_AGENT_EXPIRED };

#endif
