/* Small files in a store's folder that tell the next start whether to check it. */
#pragma once

#include <stdbool.h>

/* Once it has been closed in good order. */
void wg_store_note_clean(const char *folder);
/* Has the next start check it, however its node stops. */
void wg_store_note_damage(const char *folder);
/* Whether it was closed in good order and has not been touched since. */
bool wg_store_is_clean(const char *folder);
