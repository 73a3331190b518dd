#include "unit.h"

int main(int argc, char **argv)
{
    (void)argc;
    Suite *suite = suite_create(argv[0]);
    TCase *cases = tcase_create("all");
    /* Catches a hang only: no test is timed. */
    tcase_set_timeout(cases, 300);
    wg_test_cases(cases);
    suite_add_tcase(suite, cases);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
