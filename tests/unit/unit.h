/* What every unit test program shares. */
#pragma once

#include <check.h>

#include "core/base/status.h"

/* Defined by each test program: adds its tests with tcase_add_test. */
void wg_test_cases(TCase *cases);

/* Fails with the message of `error` unless `call` gives WG_OK. */
#define ck_assert_ok(call, error) ck_assert_msg((call) == WG_OK, "%s", (error).message)
