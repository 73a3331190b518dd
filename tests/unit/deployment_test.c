#include "core/base/text.h"
#include "node/config/deployment.h"
#include "proto/descriptor_codec.h"
#include "unit.h"

#define NODE "nodes: {a: {}}\n"
#define ROUTE NODE "routes:\n  read.raw.a.b.c: "
#define DEVICE NODE "devices: {d: {serial: {path: x}}}\n"
#define WRITE DEVICE "writes:\n  write.raw.a.b.c: {schema: {n: u32}, "
#define FORGETFUL WRITE "to: {device: d, send: '{n}'}, fire_and_forget: true}\n"
#define FEEDBACK(variant) "routes: {write.raw.a.b.c: {from: write.raw.a.b.c." variant "}}\n"

static const char *const REFUSED[][2] = {
    {"nodes:\n\ta: {}", "f:2:1: found character that cannot start any token; indent with spaces"},
    {"mesh: a\nmesh: b", "f:2:1: 'mesh' is already on line 1"},
    {"mesh: a\n---\nmesh: b", "f:2:1: a second YAML document"},
    {"mesh: &x a\nnodes: *x", "f:2:8: YAML aliases are not supported"},
    {"mesh: a\nnodes: \xe9t\xe9", "f:2:9: invalid trailing UTF-8 octet; save the file as UTF-8"},
    {"mesh: \"a\nnodes: {}\n", "f:1:7: found unexpected end of stream; close the quotation mark"},
    {"a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested more than 32 deep"},
    {"```yaml\nmesh: a\n```", "remove the ``` lines"},
    {"mesh:\xc2\xa0x\nnodes: {}", "no-break spaces"},
    {"- a", "f:1:1: a deployment file is a map"},
    {"node: {a: {}}", "f:1:1: unknown key 'node'; did you mean 'nodes'?"},
    {"nodes: {a: {listen: 7640}}", "f:1:21: '7640' is not an address"},
    {"nodes: [a, b]", "f:1:8: 'nodes' takes a map"},
    {"schemas: {S: {x: float}}", "f:1:18: 'x' cannot be 'float'; choose from bool, i32"},
    {"schemas: {S: {x: f32}, S.v1: {x: f64}}", "version 1 of 'S' is already declared"},
    {ROUTE "{retian: true}", "f:3:20: unknown key 'retian'; did you mean 'retain'?"},
    {ROUTE "{retain: flase}", "f:3:28: 'retain' takes true, false or a map"},
    {ROUTE "{retain: {for: 30}}", "f:3:34: '30' is not a duration"},
    {ROUTE "{retain: {acks: 010}}", "not '010'"},
    {ROUTE "{retain: {copies: [a]}}", "'a' owns this route"},
    {ROUTE "{node: b}", "there is no node 'b'"},
    {ROUTE "{schema: {t: string}, time: {field: t, unit: s}}", "a time is a number"},
    {ROUTE "{schema: {t: f32}, key: u}", "there is no field 'u'"},
    {ROUTE "{}\n  read.raw.a.b.c.meta.v1: {}",
     "f:4:3: this is the same route as the one on line 3"},
    {ROUTE "{from: read.raw.a.b.d}", "there is no route 'read.raw.a.b.d'"},
    {ROUTE "{from: {devcie: d}}", "did you mean 'device'?"},
    {"nodes: {a: {}, b: {}}\nroutes: {read.raw.a.b.c: {}}",
     "has no node to run on; add 'node: NAME'"},
    {NODE "devices: {d: {serial: {pth: x}}}", "unknown key 'pth'; did you mean 'path'?"},
    {NODE "devices: {d: {serial: {path: x, baud: 96OO}}}", "'baud' takes a whole number"},
    {NODE "devices: {d: {serial: {path: x}, needs: reliable}}",
     "use 'protocol: agent' or another link"},
    {NODE "devices: {d: {protocol: agent, serial: {path: x}, needs: [zero_copy]}}",
     "no middleware makes it so"},
    {DEVICE
     "routes: {read.raw.a.b.c: {schema: {x: f32, y: f32}, from: {device: d, match: 'T{x}'}}}",
     "gives no value to 'y'"},
    {DEVICE "routes: {read.raw.a.b.c: {schema: {x: f32}, from: {device: d, nmea: VTG}}}",
     "make 'schema' match"},
    {DEVICE "routes: {read.raw.a.b.c: {from: {device: d, format: frames}}}",
     "a stream of bytes, without frames"},
    {WRITE "to: {device: d, send: '{n}'}}", "declare 'fire_and_forget: true'"},
    {WRITE "mode: action, expires: never, to: {device: d, send: '{n}', ack: y}}",
     "an action must expire"},
    {WRITE "mode: action, retry: immediate, to: {device: d, send: '{n}', ack: y}}",
     "unknown key 'retry'"},
    {FORGETFUL FEEDBACK("effective"), "a feedback cycle needs a boundary"},
    {WRITE "to: {device: d, send: '{n}', ack: y}}\n" FEEDBACK("desired"),
     "a feedback cycle needs a boundary"},
    {FORGETFUL
     "loops: {l: {tick: write.raw.a.b.c.desired, write: {o: write.raw.a.b.c}, step: {o.n: 1}}}",
     "a feedback cycle needs a boundary"},
    {FORGETFUL "loops: {l: {every: 1s, write: {o: write.raw.a.b.c}, step: {o.n: i.n}}}",
     "there is no 'i.n' here"},
    {FORGETFUL "loops: {l: {every: 1s, write: {o: write.raw.a.b.c}}}", "nothing sets 'o.n'"},
};

START_TEST(a_mistake_is_refused_with_its_place_and_remedy)
{
    wg_deployment_t *deployment;
    wg_error_t error;
    ck_assert_msg(wg_deployment_parse("f", wg_text(REFUSED[_i][0]), &deployment, &error) ==
                      WG_INVALID,
                  "accepted %s", REFUSED[_i][0]);
    ck_assert_msg(strstr(error.message, REFUSED[_i][1]) && strncmp(error.message, "f:", 2) == 0,
                  "%s", error.message);
}
END_TEST

static const char *const ACCEPTED[] = {
    "",
    "# Nothing yet.\n",
    "\xef\xbb\xbf"
    "nodes:\r\n  a:\r\n\r\nroutes:\r\n  read.raw.a.b.c:\r\n    retain: TRUE\r\n",
    NODE "devices: {d: {protocol: agent, udp: {connect: 'h:1'}, needs: [reliable, ordered]}}",
    WRITE "to: {device: d, send: '{n}', reported: '{n}'}}\n" FEEDBACK("effective"),
    FORGETFUL "routes: {write.raw.a.b.c: {from: {schedule: write.raw.a.b.c.effective, delay: 1s}}}",
    FORGETFUL "loops: {l: {every: 1s, read: {i: write.raw.a.b.c.effective}, write: {o: "
              "write.raw.a.b.c}, step: {o.n: i.n + 1}}}",
};

START_TEST(a_sound_file_is_accepted)
{
    wg_deployment_t *deployment;
    wg_error_t error;
    ck_assert_ok(wg_deployment_parse("f", wg_text(ACCEPTED[_i]), &deployment, &error), error);
    wg_deployment_release(deployment);
}
END_TEST

START_TEST(node_and_schema_come_from_a_source_further_down)
{
    const char *text = "routes:\n"
                       "  read.logical.a.b.c: {from: read.raw.a.b.c}\n"
                       "  read.raw.a.b.c: {schema: S, from: {device: d, format: csv}}\n"
                       "devices: {d: {node: b, serial: {path: x}}}\n"
                       "schemas: {S.v2: {x: f64}, S: {x: f32}}\n"
                       "nodes: {a: {}, b: {}}\n";
    wg_deployment_t *deployment;
    wg_error_t error;
    ck_assert_ok(wg_deployment_parse("f", wg_text(text), &deployment, &error), error);
    const wg_descriptor_t *derived = deployment->routes.items[0]->descriptor;
    ck_assert_str_eq(derived->identity.node, "b");
    ck_assert_int_eq(derived->schema.type->fields[0].type, WG_TYPE_F64);
    wg_deployment_release(deployment);
}
END_TEST

static void list_setting(void *out, const char *block, const char *setting, const char *value)
{
    wg_buffer_printf(out, "%s.%s=%s\n", block, setting, value);
}

static wg_descriptor_t *unusual_descriptor(void)
{
    wg_route_t route;
    ck_assert(wg_route_parse("write.raw.a.b.c.request.v3", &route, NULL) == WG_OK);
    wg_descriptor_t *descriptor = wg_descriptor_create(&route, "mast");
    ck_assert(wg_schema_create("S", 2, &(wg_field_t){"t", WG_TYPE_F64, 9}, 1,
                               &descriptor->schema.type, NULL) == WG_OK);
    descriptor->identity.aliases[descriptor->identity.alias_count++] = route;
    WG_SET_TEXT(descriptor->identity.description, "Any text.");
    WG_SET_TEXT(descriptor->time.field, "t");
    WG_SET_TEXT(descriptor->retention.copies[0], "shore");
    descriptor->retention.copy_count = 1;
    WG_SET_TEXT(descriptor->environment.transport, "ble");
    descriptor->time.taints = WG_TRUST_UNVERIFIED;
    descriptor->ordering.partitions = 4;
    descriptor->flow.stall_ns = 0;
    descriptor->retention.acks = 2;
    descriptor->security.open = (wg_names_t){{"crew", "owner"}, 2};
    descriptor->visibility.level = WG_EXPORT_PRIVATE;
    descriptor->debug.peek = false;
    return descriptor;
}

START_TEST(every_block_of_a_descriptor_survives_the_wire_and_damage_is_safe)
{
    wg_descriptor_t *sent = unusual_descriptor(), *received;
    wg_buffer_t bytes = {0}, before = {0}, after = {0};
    wg_error_t error;
    wg_descriptor_encode(sent, &bytes);
    ck_assert_ok(wg_descriptor_decode(wg_buffer_bytes(&bytes), &received, &error), error);
    wg_descriptor_describe(sent, list_setting, &before);
    wg_descriptor_describe(received, list_setting, &after);
    ck_assert(wg_bytes_equal(wg_buffer_bytes(&before), wg_buffer_bytes(&after)));
    wg_descriptor_release(received);

    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
        bytes.data[bit / 8] ^= 1 << bit % 8;
        if (wg_descriptor_decode(wg_buffer_bytes(&bytes), &received, NULL) == WG_OK) {
            wg_descriptor_describe(received, list_setting, &after);
            wg_descriptor_release(received);
        } else {
            refused++;
        }
        bytes.data[bit / 8] ^= 1 << bit % 8;
    }
    ck_assert_uint_gt(refused, bytes.size);
    wg_descriptor_release(sent);
    wg_buffer_free(&bytes);
    wg_buffer_free(&before);
    wg_buffer_free(&after);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_mistake_is_refused_with_its_place_and_remedy, 0,
                        WG_COUNT(REFUSED));
    tcase_add_loop_test(cases, a_sound_file_is_accepted, 0, WG_COUNT(ACCEPTED));
    tcase_add_test(cases, node_and_schema_come_from_a_source_further_down);
    tcase_add_test(cases, every_block_of_a_descriptor_survives_the_wire_and_damage_is_safe);
}
