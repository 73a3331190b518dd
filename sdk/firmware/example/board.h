/* What the example needs of a board. */
#pragma once

#include <wiregraph/agent.h>

/* Sets the hardware up. */
const wg_agent_board_t *board_open(void);
/* Sleeps until a byte has come, or for about a millisecond. */
void board_idle(void);
