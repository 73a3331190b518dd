#include <stdio.h>

#include "node/gen/symbols.h"
#include "node/host/command.h"
#include "node/host/load.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *language = wg_operand(arguments, 0);
    bool python = strcmp(language, "python") == 0;
    if (!python && strcmp(language, "c") != 0)
        return wg_fail(error, WG_INVALID, "gen writes c or python, not '%s'", language);
    wg_deployment_t *deployment;
    WG_TRY(wg_deployment_load(wg_operand(arguments, 1), &deployment, error));
    wg_symbols_t symbols;
    wg_buffer_t text = {0};
    wg_status_t status = wg_symbols_make(&symbols, deployment, error);
    if (status == WG_OK)
        (python ? wg_generate_python : wg_generate_c)(&symbols, &text);
    fputs(wg_buffer_text(&text), stdout);
    wg_buffer_free(&text);
    wg_symbols_clear(&symbols);
    wg_deployment_release(deployment);
    return status;
}

const wg_command_t wg_gen_command = {
    .name = "gen",
    .summary = "Print typed symbols for a deployment's routes, in C or Python",
    .operands = "c|python FILE",
    .min_operands = 2,
    .max_operands = 2,
    .details = "read.raw.imu_left.accel.sample becomes Ports.Read.Raw.ImuLeft.Accel.Sample.V1.",
    .example = "wiregraph gen python mesh.yaml > ports.py\nwiregraph gen c mesh.yaml > ports.h",
    .run = run,
};
