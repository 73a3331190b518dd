/* Shared by the Zenoh client and router. */
#pragma once

#include <stdbool.h>
#include <zenoh.h>

static inline bool zenoh_open(z_owned_session_t *session, const char *config_path)
{
    z_owned_config_t config;
    zc_init_log_from_env_or("error");
    return zc_config_from_file(&config, config_path) == Z_OK &&
           z_open(session, z_move(config), NULL) == Z_OK;
}
